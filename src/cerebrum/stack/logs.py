"""Log files. Processes write to them directly, so logging outlives the supervisor."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from cerebrum.limits import KIB, MIB

MAX_LOG_BYTES = 10 * MIB
_TAIL_BYTES = 8 * KIB


def size(log: Path) -> int:
    try:
        return log.stat().st_size
    except OSError:
        return 0


def tail(log: Path, since: int = 0) -> str:
    """Return the last whole lines written after the offset `since`."""
    start = max(since, size(log) - _TAIL_BYTES)
    try:
        with log.open("rb") as file:
            file.seek(start)
            lines = file.read().decode(errors="replace").splitlines()
    except OSError:
        return ""
    return "\n".join(lines[1:] if start > since else lines).strip()


def rotate(log: Path) -> None:
    """Rotate by copying and truncating, since the writer keeps the file open to append."""
    if (excess := size(log) - MAX_LOG_BYTES) > 0:
        with suppress(OSError), log.open("rb") as full, Path(f"{log}.1").open("wb") as older:
            full.seek(excess)
            shutil.copyfileobj(full, older)
        with suppress(OSError):
            os.truncate(log, 0)
