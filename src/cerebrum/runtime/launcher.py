"""The launcher, which runs each role in a child process that cannot outlive it."""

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
_PIPE_VARIABLE = "CEREBRUM_LIFELINE"
_RESTART_S = 1


async def launch(roles: Sequence[str]) -> int:
    """Keep the roles running until a signal arrives or one of them is misconfigured."""
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    pipe, _held_until_exit = os.pipe()
    return max(await asyncio.gather(*(_supervise(role, pipe, stopping) for role in roles)))


def exit_with_launcher() -> bool:
    """Exit this process when its launcher dies. Return whether it has a launcher."""

    def watch(pipe: int) -> None:
        os.read(pipe, 1)  # A killed launcher sends no signal, but its end of the pipe closes.
        os._exit(1)

    if pipe := os.environ.pop(_PIPE_VARIABLE, None):
        threading.Thread(target=watch, args=[int(pipe)], daemon=True).start()
    return bool(pipe)


async def _supervise(role: str, pipe: int, stopping: asyncio.Event) -> int:
    stopped = asyncio.ensure_future(stopping.wait())
    while not stopping.is_set():
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "cerebrum.runtime.worker", role),
            env={**os.environ, _PIPE_VARIABLE: str(pipe)},
            pass_fds=[pipe],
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
