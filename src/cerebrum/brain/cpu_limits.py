"""Limit the CPU that routing and training take from the other roles."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NICENESS = 10
_SESSION_NICENESS = Path("/proc/self/autogroup")


def limit_blas_threads() -> None:
    """Limit numpy to one thread, as idle ones spin. Call this before importing numpy."""
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")


@contextmanager
def low_priority() -> Iterator[None]:
    """Lower the session's priority. Linux may apply `nice` only within a session (autogroup)."""
    _set_session_niceness(NICENESS)
    try:
        yield
    finally:
        _set_session_niceness(0)


def _set_session_niceness(niceness: int) -> None:
    if os.getsid(0) == os.getpid():  # Only our own session, never a user's terminal.
        with suppress(OSError):
            _SESSION_NICENESS.write_text(str(niceness))
