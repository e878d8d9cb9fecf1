"""An embedder, as the catalog's `embeddings` section describes it."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from cerebrum import limits
from cerebrum.spec.scenario import Strict


class Similarity(Strict):
    """The cosine similarities that decide whether a passage is relevant to a prompt."""

    enough: float = Field(default=0.5, ge=-1, le=1)
    """From here up it is, whatever its words."""
    needed: float = Field(default=0.2, ge=-1, le=1)
    """Below this it is not, whatever its words."""


class Embedder(Strict):
    api: Literal["fastembed", "openai", "ollama", "hash"]
    model: str
    dimensions: int = Field(gt=0, le=limits.MAX_DIMENSIONS)
    base_url: str | None = Field(
        default=None, pattern=r"^https?://[^\s/]\S*$", examples=["https://api.example.com/v1"]
    )
    api_key_env: str | None = Field(
        default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", examples=["ACME_KEY"]
    )
    model_file: str = "onnx/model.onnx"
    """For fastembed: the ONNX file in the Hugging Face repository that `model` names."""
    pooling: Literal["mean", "cls"] = "mean"
    similarity: Similarity = Similarity()


class Embeddings(Strict):
    default: str
    """The provider in use unless EMBEDDING_PROVIDER names another."""
    providers: dict[str, Embedder]
