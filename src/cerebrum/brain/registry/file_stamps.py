"""Tell that a file is unchanged without reading it."""

import time
from pathlib import Path

_COARSEST_CLOCK_S = 2


def stamp(path: Path) -> object:
    """Return a value that changes with the file, or None while an edit could keep its time."""
    try:
        stat = path.stat()
    except OSError:
        return path  # Such as a broken link. This differs from the stamp of any file.
    if time.time() - stat.st_ctime <= _COARSEST_CLOCK_S:
        return None
    return path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
