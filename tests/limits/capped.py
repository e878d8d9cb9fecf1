"""Running one attempt in a child process, under a cap on memory and processor time."""

import asyncio
import inspect
import math
import resource
import sys
import time
from contextlib import chdir

import psutil

from cerebrum.errors import CerebrumError
from cerebrum.limits import MIB
from tests.limits.table import FLOODS, LIMITS

_MEMORY = 1024 * MIB


def run_capped(folder, name, size, seconds):
    """Return the attempt's error message, or None. With no `size`, `name` is a key of FLOODS."""
    _cap(resource.RLIMIT_CPU, math.ceil(time.process_time()) + seconds)
    if sys.platform == "linux":  # macOS does not enforce it
        _cap(resource.RLIMIT_AS, psutil.Process().memory_info().vms + _MEMORY)
    try:
        with chdir(folder):
            result = FLOODS[name][0]() if size is None else LIMITS[name].attempt(size)
            if inspect.iscoroutine(result):
                asyncio.run(result)
    except CerebrumError as error:
        return error.message
    return None


def _cap(kind, limit):
    resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))
