"""How much of the machine routing's arithmetic may take."""

from __future__ import annotations

import os


def one_core_for_sums() -> None:
    """Call it before numpy is imported. Its spare threads spin, and would slow the other roles."""
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
