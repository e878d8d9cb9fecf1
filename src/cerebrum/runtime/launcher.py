"""Several roles from one command: a process for each, none of which outlives this one."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

BAD_CONFIGURATION = 2

_log = logging.getLogger("cerebrum.worker")
_LIFELINE = "CEREBRUM_LIFELINE"
_RESTART_S = 1


async def launch(roles: Sequence[str]) -> int:
    """Keep the roles running until a signal comes or one refuses to start."""
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    lifeline, _held_until_exit = os.pipe()
    return max(await asyncio.gather(*(_keep(role, lifeline, stopping) for role in roles)))


def end_with_launcher() -> bool:
    """A launcher that is killed sends no signal, but its end of a pipe closes. False if none."""

    def watch(lifeline: int) -> None:
        os.read(lifeline, 1)
        os._exit(1)

    if lifeline := os.environ.pop(_LIFELINE, None):
        threading.Thread(target=watch, args=[int(lifeline)], daemon=True).start()
    return bool(lifeline)


async def _keep(role: str, lifeline: int, stopping: asyncio.Event) -> int:
    stopped = asyncio.ensure_future(stopping.wait())
    while not stopping.is_set():
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "cerebrum.runtime.worker", role),
            env={**os.environ, _LIFELINE: str(lifeline)},
            pass_fds=[lifeline],
        )
        ended = asyncio.ensure_future(process.wait())
        await asyncio.wait([ended, stopped], return_when=asyncio.FIRST_COMPLETED)
        with suppress(ProcessLookupError):
            process.terminate()
        if (status := await ended) == BAD_CONFIGURATION:
            stopping.set()
            return status
        if not (await asyncio.wait([stopped], timeout=_RESTART_S))[0]:
            _log.warning("The %s role ended with status %d. Starting it again.", role, status)
    return 0
