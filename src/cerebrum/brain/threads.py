"""How much of the machine routing's arithmetic may take."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NICENESS = 10
_SESSION_NICENESS = Path("/proc/self/autogroup")


def one_core_for_sums() -> None:
    """Call it before numpy is imported. Its spare threads spin, and would slow the other roles."""
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")


@contextmanager
def giving_way() -> Iterator[None]:
    """Linux may share the cores among sessions first, and then `nice` counts only within one."""
    _set_for_own_session(NICENESS)
    try:
        yield
    finally:
        _set_for_own_session(0)


def _set_for_own_session(niceness: int) -> None:
    if os.getsid(0) == os.getpid():  # Never that of someone's terminal.
        with suppress(OSError):
            _SESSION_NICENESS.write_text(str(niceness))
