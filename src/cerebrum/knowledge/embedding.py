"""Turning text into unit vectors, with whichever embedder is configured."""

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

from cerebrum.errors import CerebrumError
from cerebrum.knowledge.setup import Setup
from cerebrum.knowledge.words import words
from cerebrum.models.embedders import Embedder

if TYPE_CHECKING:
    from fastembed import TextEmbedding

Matrix = NDArray[np.float32]

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "config.json")
_ONNX_BATCH = 16
_loading = threading.Lock()
_loaded: dict[Embedder, TextEmbedding] = {}


async def embed(setup: Setup, texts: Sequence[str], *, within_s: float | None = None) -> Matrix:
    """One row for each text. With no time limit, a service's passing faults are waited out."""
    try:
        async with asyncio.timeout(within_s):
            rows = await _rows(setup, texts, patient=within_s is None)
        return _checked(np.asarray(rows, dtype=np.float32), len(texts), setup.width)
    except Exception as error:
        detail = (
            "it took too long." if isinstance(error, TimeoutError) else str(error) or repr(error)
        )
        raise CerebrumError("embed_failed", f"{setup.stamp} could not embed: {detail}") from None


def to_bytes(matrix: Matrix) -> list[bytes]:
    return [row.tobytes() for row in matrix.astype("<f4")]


def from_bytes(vector: bytes) -> list[float]:
    values: list[float] = np.frombuffer(vector, "<f4").tolist()
    return values


async def _rows(setup: Setup, texts: Sequence[str], *, patient: bool) -> Sequence[Any]:
    if setup.embedder.api == "hash":
        return await asyncio.to_thread(lambda: [_hashed(text, setup.width) for text in texts])
    if setup.embedder.api == "fastembed":
        return await asyncio.to_thread(_onnx, setup.embedder, texts)
    from cerebrum.knowledge import embedding_services  # the others need no HTTP client

    return await embedding_services.fetch(setup, texts, patient=patient)


def _checked(matrix: Matrix, count: int, width: int) -> Matrix:
    if matrix.ndim != 2 or len(matrix) != count or not np.isfinite(matrix).all():
        raise ValueError(f"it did not give {count} vectors of numbers.")
    if matrix.shape[1] != width:
        raise ValueError(
            f"its vectors are {matrix.shape[1]} wide. Correct EMBED_DIMENSIONS or the catalog."
        )
    lengths: Matrix = np.linalg.norm(matrix, axis=1, keepdims=True)
    return (matrix / np.maximum(lengths, 1e-12)).astype(np.float32)


def _hashed(text: str, width: int) -> Matrix:
    """Each word is a fixed random direction, so texts are as alike as their words are."""
    vector = np.zeros(width, np.float32)
    for word, count in Counter(words(text)).items():
        noise = np.frombuffer(hashlib.shake_128(word.encode()).digest(width), np.uint8)
        vector += (noise.astype(np.float32) - 127.5) * (1 + math.log(count))
    return vector


def _onnx(entry: Embedder, texts: Sequence[str]) -> list[Any]:
    with _loading:
        model = _loaded[entry] = _loaded.get(entry) or _load(entry)
    # A batch is padded to its longest text, so texts of like length go together.
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    vectors = model.embed([texts[index] for index in order], batch_size=_ONNX_BATCH)
    by_index = dict(zip(order, vectors, strict=True))
    return [by_index[index] for index in range(len(texts))]


def _load(entry: Embedder) -> TextEmbedding:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = _model_folder(entry)
    name = f"cerebrum/{len(_loaded)}-{os.urandom(4).hex()}"  # fastembed takes a name only once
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
    """`model` is a folder, or a Hugging Face repository that is downloaded once."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if (given := Path(entry.model).expanduser()).is_absolute():
        return given
    paths = []
    for name in (*_TOKENIZER_FILES, entry.model_file):
        cached = try_to_load_from_cache(entry.model, name)
        paths.append(cached if isinstance(cached, str) else hf_hub_download(entry.model, name))
    return Path(paths[0]).parent
