"""The errors of ingest and retrieval."""

from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads.knowledge import Collection, Failure, Reason
from cerebrum.secrets import redact
from cerebrum.text import clip, storable

_REASONS: dict[str, Reason] = {
    "missing": "missing",
    "embed_failed": "embed_failed",
    "client_unavailable": "client_unavailable",
}


def failure_of(collection: Collection, error: Exception) -> Failure:
    if isinstance(error, CerebrumError):
        reason, message = _REASONS.get(error.code, "error"), error.message
    else:
        reason, message = "error", f"{type(error).__name__}: {error}"
    return Failure(
        collection=collection, reason=reason, message=clip(redact(storable(message)), 800)
    )


def mismatch(stored: str, configured: str) -> InputError:
    return InputError(
        "embedder_mismatch",
        f"{stored}, but {configured} is configured. The data was left alone. Restore "
        "EMBEDDING_PROVIDER and EMBED_DIMENSIONS, or run `cerebrum knowledge reembed`.",
    )


def check_embedders(stored: set[str], configured: str) -> None:
    if others := sorted(stored - {configured}):
        raise mismatch(f"The stored knowledge was embedded by {others[0]}", configured)
