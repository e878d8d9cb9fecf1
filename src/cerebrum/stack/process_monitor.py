"""The monitor that starts one process when it is wanted, and restarts it with back-off."""

import asyncio
import logging
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

from cerebrum.stack import logs
from cerebrum.stack.services import LaunchSpec, StackService
from cerebrum.stack.state import StackProcess, StackState, StartFailure

_log = logging.getLogger(__name__)
_RESTING_POLL_S, _STARTING_POLL_S, _RUNNING_POLL_S = 0.05, 0.02, 0.1
_STABLE_AFTER_S = 2
_EARLY_CRASH_S = 10  # A process that fails this soon after it is ready has failed to start.
_DELAYS_S = (0, 0, 0.5, 1, 2, 4, 8, 15)  # by the number of crashes in a row


class ProcessMonitor:
    def __init__(
        self, service: StackService, state: StackState, publish: Callable[[], None]
    ) -> None:
        self._service = service
        self._name = service.name
        self._state = state
        self._publish = publish
        self._retry = asyncio.Event()
        self._child: subprocess.Popen[bytes] | None = None
        self._disabled = False
        self._ready_at = -math.inf

    def retry_now(self) -> None:
        """End the current back-off: a command is waiting, and the cause may have been fixed."""
        self._retry.set()

    def disable(self) -> None:
        """Stop restarting. `run` returns when the current process exits."""
        self._disabled = True
        self.retry_now()

    async def run(self) -> None:
        crashes = 0
        while not self._disabled:
            if self._name in self._state.resting:
                if not self._service.is_wanted():
                    await asyncio.sleep(_RESTING_POLL_S)
                    continue
                self._state.resting.remove(self._name)
            self._retry.clear()
            crashes = 0 if await self._run_once() else crashes + 1
            with suppress(TimeoutError):
                delay_s = _DELAYS_S[min(crashes, len(_DELAYS_S) - 1)]
                await asyncio.wait_for(self._retry.wait(), delay_s)

    async def _run_once(self) -> bool:
        """Start or adopt the process, wait for it to exit, and return whether it was stable."""
        log = self._service.home.log(self._name)
        began, log_offset = time.time(), logs.size(log)
        process = self._state.processes.get(self._name)
        if process is None or not process.exists():
            try:
                launch = await asyncio.to_thread(self._service.prepare)
                if self._disabled:
                    return False
                process = self._spawn(launch)
            except Exception as error:  # any error must reach the waiting command
                _log.error("%s could not be started: %s", self._name, error)
                self._record_exit(StartFailure(began, None, str(error)))
                return False
        status = await self._watch(process)
        if process.ready and self._service.stopped_to_rest():
            _log.info("%s (pid %d) is resting", self._name, process.pid)
            self._state.resting.append(self._name)
            self._record_exit(None)
            return True
        _log.info("%s (pid %d) ended with status %s", self._name, process.pid, status)
        # Being killed from outside is not a start failure.
        was_killed = status in (-signal.SIGKILL, -signal.SIGTERM)
        crashed_early = bool(status) and time.monotonic() - self._ready_at < _EARLY_CRASH_S
        started_ok = was_killed or (process.ready and not crashed_early)
        self._record_exit(
            None if started_ok else StartFailure(began, status, logs.tail(log, log_offset))
        )
        return started_ok and process.ready and time.time() - began > _STABLE_AFTER_S

    def _spawn(self, launch: LaunchSpec) -> StackProcess:
        with self._service.home.log(self._name).open("ab") as log:
            self._child = subprocess.Popen(
                launch.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=launch.folder,
                env=launch.env,
                user=launch.uid,
                group=launch.uid,
                extra_groups=None if launch.uid is None else [],
                umask=launch.umask,
                pass_fds=launch.pass_fds,
                start_new_session=True,
            )
        process = self._state.processes[self._name] = StackProcess.of(self._child.pid)
        self._publish()
        _log.info("%s started as pid %d", self._name, process.pid)
        return process

    async def _watch(self, process: StackProcess) -> int | None:
        """Wait for the process to exit. Return its status, or None if it was adopted."""
        while process.exists():
            with suppress(OSError):
                if not process.ready and await asyncio.to_thread(
                    self._service.is_ready, process.pid
                ):
                    process.ready, self._ready_at = True, time.monotonic()
                    self._state.failures.pop(self._name, None)
                    self._publish()
            await asyncio.sleep(_RUNNING_POLL_S if process.ready else _STARTING_POLL_S)
        child, self._child = self._child, None
        if child is None:
            return None
        # Until it is reaped the child keeps its pid, so this group can only be its own.
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        return child.wait()

    def _record_exit(self, failure: StartFailure | None) -> None:
        self._state.processes.pop(self._name, None)
        if failure:
            self._state.failures[self._name] = failure
        self._publish()
