"""The errors of ingest and retrieval."""

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.payloads.knowledge import Collection, RetrievalFailure, RetrievalReason
from cerebrum.util.secrets import redact
from cerebrum.util.text import clip, storable

_REASONS: dict[str, RetrievalReason] = {
    "missing": "missing",
    "embed_failed": "embed_failed",
    "client_unavailable": "client_unavailable",
}


def to_failure(collection: Collection, error: Exception) -> RetrievalFailure:
    if isinstance(error, CerebrumError):
        reason, message = _REASONS.get(error.code, "error"), error.message
    else:
        reason, message = "error", f"{type(error).__name__}: {error}"
    return RetrievalFailure(
        collection=collection, reason=reason, message=clip(redact(storable(message)), 800)
    )


def mismatch_error(stored: str, configured: str) -> InputError:
    return InputError(
        ErrorCode.EMBEDDER_MISMATCH,
        f"{stored}, but {configured} is configured. The data was left alone. Restore "
        "EMBEDDING_PROVIDER and EMBED_DIMENSIONS, or run `cerebrum knowledge reembed`.",
    )


def check_embedders(stored: set[str], configured: str) -> None:
    if others := sorted(stored - {configured}):
        raise mismatch_error(f"The stored knowledge was embedded by {others[0]}", configured)
