from cerebrum.models.entries import Embedder, Embeddings, Similarity  # noqa: F401 (shim)
