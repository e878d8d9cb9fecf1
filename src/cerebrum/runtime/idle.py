"""How a role that was started on demand tells that it is idle, and may stop."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from temporalio import worker

from cerebrum.settings import Environment
from cerebrum.util.locks import is_locked
from cerebrum.util.on_demand import DemandFiles, idle_limit_s, on_demand_roles

_log = logging.getLogger("cerebrum.worker")
_TICK_S = 0.5


class IdleTimer(worker.Interceptor):
    """Tracks a role's work. As a worker's interceptor, it counts each activity."""

    def __init__(self, role: str, env: Environment) -> None:
        self._role, self._env = role, env
        self.may_rest = role in on_demand_roles(env)
        self._used_at = time.monotonic()
        self.in_flight: set[asyncio.Task[Any]] = set()

    def reset(self) -> None:
        self._used_at = time.monotonic()

    @contextmanager
    def working(self) -> Iterator[None]:
        task = asyncio.current_task()
        assert task is not None
        self.in_flight.add(task)
        try:
            yield
        finally:
            self.in_flight.discard(task)
            self.reset()

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        working = self.working

        class CountedActivity(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
                with working():
                    return await super().execute_activity(input)

        return CountedActivity(next)

    async def wait_until_idle(self, is_busy: Callable[[], bool] = lambda: False) -> None:
        """Return once the role should stop. That is never, unless it was started on demand."""
        if not self.may_rest:
            await asyncio.Event().wait()
        files, limit_s = DemandFiles.of(self._env), idle_limit_s(self._env)
        self.reset()
        check = files.last_check()
        while True:
            await asyncio.sleep(_TICK_S)
            # Only a new check shows that the role's own loops have nothing left to do.
            is_checked = check != (check := files.last_check())
            with suppress(OSError):  # The home has been deleted.
                if files.take_request(self._role) or self.in_flight or is_busy():
                    self.reset()
                is_due = is_checked and time.monotonic() - self._used_at >= limit_s
                # Without a supervisor, nothing would start the role again.
                if is_due and is_locked(files.supervisor_lock):
                    break
        _log.info("Idle for %g s. Resting until there is work.", limit_s)
        # This is how the supervisor tells a rest from a crash.
        Path(self._env["CEREBRUM_READY_FILE"]).unlink(missing_ok=True)
