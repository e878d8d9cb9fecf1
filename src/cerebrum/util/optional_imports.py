"""Keeps libraries from importing optional packages that are installed for another purpose."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Temporal's SDK imports the first for stubs, and Redis's client the second for its own metrics.
_UNUSED = ("grpc", "opentelemetry.sdk.metrics")


@contextmanager
def without_unused_extras() -> Iterator[None]:
    """Make the import of those packages fail inside the block. They can be imported after it."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
