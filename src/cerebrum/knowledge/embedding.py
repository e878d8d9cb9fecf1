"""Embedding of texts as unit vectors, with the configured embedder."""

from __future__ import annotations

import asyncio
import hashlib
import math
import os
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cerebrum.catalog.entries import Embedder
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.tokenizer import tokenize

if TYPE_CHECKING:
    from fastembed import TextEmbedding

Matrix = NDArray[np.float32]

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "config.json")
_ONNX_BATCH = 16
_models_lock = threading.Lock()
_models: dict[Embedder, TextEmbedding] = {}


async def embed(
    setup: KnowledgeSetup, texts: Sequence[str], *, within_s: float | None = None
) -> Matrix:
    """Return one row for each text. With no time limit, transient HTTP errors are retried."""
    try:
        async with asyncio.timeout(within_s):
            rows = await _embed_rows(setup, texts, retry=within_s is None)
        return _normalize(np.asarray(rows, dtype=np.float32), len(texts), setup.width)
    except Exception as error:
        detail = "it took too long." if isinstance(error, TimeoutError) else str(error)
        message = f"{setup.stamp} could not embed: {detail or repr(error)}"
        raise CerebrumError(ErrorCode.EMBED_FAILED, message) from None


def to_bytes(matrix: Matrix) -> list[bytes]:
    return [row.tobytes() for row in matrix.astype("<f4")]


def from_bytes(vector: bytes) -> list[float]:
    values: list[float] = np.frombuffer(vector, "<f4").tolist()
    return values


async def _embed_rows(setup: KnowledgeSetup, texts: Sequence[str], *, retry: bool) -> Sequence[Any]:
    if setup.embedder.api == "hash":
        return await asyncio.to_thread(lambda: [_hash_vector(text, setup.width) for text in texts])
    if setup.embedder.api == "fastembed":
        return await asyncio.to_thread(_embed_onnx, setup.embedder, texts)
    from cerebrum.knowledge import embedding_api  # the others need no HTTP client

    return await embedding_api.fetch(setup, texts, retry=retry)


def _normalize(matrix: Matrix, count: int, width: int) -> Matrix:
    if matrix.ndim != 2 or len(matrix) != count or not np.isfinite(matrix).all():
        raise ValueError(f"it did not give {count} vectors of numbers.")
    if matrix.shape[1] != width:
        raise ValueError(
            f"its vectors are {matrix.shape[1]} wide. Correct EMBED_DIMENSIONS or the catalog."
        )
    lengths: Matrix = np.linalg.norm(matrix, axis=1, keepdims=True)
    return (matrix / np.maximum(lengths, 1e-12)).astype(np.float32)


def _hash_vector(text: str, width: int) -> Matrix:
    """Sum a fixed random vector for each word, so that similarity reflects shared words."""
    vector = np.zeros(width, np.float32)
    for word, count in Counter(tokenize(text)).items():
        noise = np.frombuffer(hashlib.shake_128(word.encode()).digest(width), np.uint8)
        vector += (noise.astype(np.float32) - 127.5) * (1 + math.log(count))
    return vector


def _embed_onnx(entry: Embedder, texts: Sequence[str]) -> list[Any]:
    with _models_lock:
        model = _models[entry] = _models.get(entry) or _load_model(entry)
    # A batch is padded to its longest text, so group texts of similar length.
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    vectors = model.embed([texts[index] for index in order], batch_size=_ONNX_BATCH)
    by_index = dict(zip(order, vectors, strict=True))
    return [by_index[index] for index in range(len(texts))]


def _load_model(entry: Embedder) -> TextEmbedding:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = _model_folder(entry)
    name = f"cerebrum/{len(_models)}-{os.urandom(4).hex()}"  # fastembed takes a name only once
    TextEmbedding.add_custom_model(
        name,
        pooling=PoolingType[entry.pooling.upper()],
        normalization=True,
        sources=ModelSource(hf=entry.model),
        dim=entry.dimensions,
        model_file=entry.model_file,
    )
    return TextEmbedding(
        name,
        cache_dir=str(folder),
        specific_model_path=str(folder),
        threads=max(1, (os.cpu_count() or 1) - 1),  # one core is left for the jobs
    )


def _model_folder(entry: Embedder) -> Path:
    """Return the model's folder. `model` is a path, or a Hugging Face repository to download."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if (given := Path(entry.model).expanduser()).is_absolute():
        return given
    paths = []
    for name in (*_TOKENIZER_FILES, entry.model_file):
        cached = try_to_load_from_cache(entry.model, name)
        paths.append(cached if isinstance(cached, str) else hf_hub_download(entry.model, name))
    return Path(paths[0]).parent
