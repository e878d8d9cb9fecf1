"""The detached process that keeps one home's stack running.

SIGTERM drains the worker and then stops the servers. SIGUSR1 retries at once whatever is
backing off.
"""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import time
from contextlib import suppress

from cerebrum.errors import CerebrumError
from cerebrum.programs import conda
from cerebrum.stack import logs
from cerebrum.stack.door import open_door
from cerebrum.stack.endpoints import SERVERS, Endpoints
from cerebrum.stack.home import Home, read_object
from cerebrum.stack.keeper import Keeper
from cerebrum.stack.postgres import Postgres, kill_stray_backends
from cerebrum.stack.services import Ollama, Redis, Service, Temporal, Worker, side_roles
from cerebrum.stack.state import Process, State

_log = logging.getLogger(__name__)
_TICK_S = 0.5
_OLLAMA_START_S = 120


class Supervisor:
    def __init__(self, home: Home, endpoints: Endpoints) -> None:
        self._home = home
        self._endpoints = endpoints
        # Held open, so that a new home at the same path cannot get the same inode.
        self._run_dir = os.open(home.run_dir, os.O_RDONLY)
        self._state = State(str(home.path), State.load(home).processes)
        self._state.side_roles = [kind.name for kind in side_roles(os.environ)]
        self._keepers: dict[str, Keeper] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stop = asyncio.Event()
        self._installing = asyncio.Lock()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop.set)
        loop.add_signal_handler(signal.SIGINT, self._stop.set)
        loop.add_signal_handler(signal.SIGUSR1, self._nudge)
        door = await open_door(self._endpoints.ports["ollama_door"], self._wake_ollama)
        self._state.processes["supervisor"] = Process.of(os.getpid())
        self._publish()
        self._start_services()
        housekeeping = asyncio.create_task(self._keep_house())
        starting = asyncio.create_task(self._start_side_roles())
        await self._stop.wait()
        starting.cancel()
        await self._shut_down()
        housekeeping.cancel()
        door.close()
        os._exit(0)  # without waiting for a download's thread

    def _start_services(self) -> None:
        handed_over = read_object(self._home.handover_file)
        self._keep(Worker)
        for server in (Postgres, Temporal, Redis):
            if not handed_over.get(SERVERS[server.name]):
                self._keep(server)
        if Ollama.name in self._state.alive():
            self._keep(Ollama)

    async def _start_side_roles(self) -> None:
        """After the worker, so that they take no processor time from a cold start."""
        state = self._state
        while Worker.name not in state.failures and not (
            (worker := state.processes.get(Worker.name)) and worker.ready
        ):
            await asyncio.sleep(0.02)
        for kind in side_roles(os.environ):
            self._keep(kind)

    def _keep(self, kind: type[Service]) -> None:
        if kind.name not in self._keepers:
            keeper = Keeper(kind(self._home, self._endpoints), self._state, self._publish)
            self._keepers[kind.name] = keeper
            self._tasks[kind.name] = asyncio.create_task(keeper.run())

    def _nudge(self) -> None:
        for keeper in self._keepers.values():
            keeper.nudge()

    async def _wake_ollama(self) -> int:
        async with self._installing:
            await asyncio.to_thread(conda.install, [Ollama.name], _log.info)
        asked = time.time()
        self._keep(Ollama)
        while not ((process := self._state.alive().get(Ollama.name)) and process.ready):
            failure = self._state.failures.get(Ollama.name)
            if (failure and failure.at >= asked) or time.time() - asked > _OLLAMA_START_S:
                reason = failure.reason if failure else f"See {self._home.log(Ollama.name)}."
                raise CerebrumError("stack_failed", f"It did not start. {reason}")
            self._keepers[Ollama.name].nudge()
            await asyncio.sleep(0.05)
        return self._endpoints.ports[Ollama.name]

    async def _keep_house(self) -> None:
        while self._home_exists():
            self._publish()
            for name in ("supervisor", *self._keepers):
                logs.rotate(self._home.log(name))
            await asyncio.sleep(_TICK_S)
        # With the home gone there is nowhere to record what a drain would finish.
        self._stop.set()
        for keeper in self._keepers.values():
            keeper.retire()
        if worker := self._state.processes.get(Worker.name):
            worker.kill()

    async def _shut_down(self) -> None:
        _log.info("stopping")
        self._state.stopping = True
        self._publish()
        self._keepers[Worker.name].retire()
        if worker := self._state.processes.get(Worker.name):
            worker.send(signal.SIGTERM)
        await asyncio.wait([self._tasks[Worker.name]])
        for keeper in self._keepers.values():
            keeper.retire()
        await asyncio.to_thread(self._state.stop_servers)
        await asyncio.wait(self._tasks.values(), timeout=30)
        if self._home_exists():
            kill_stray_backends(self._home)

    def _home_exists(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._run_dir), self._home.run_dir.stat())
        except OSError:
            return False

    def _publish(self) -> None:
        if self._home_exists() and State.load(self._home) != self._state:
            with suppress(OSError):  # the next tick tries again
                self._state.save(self._home)


def _main() -> None:
    home = Home.of(os.environ)
    endpoints = Endpoints.load(home)
    if endpoints is None:
        raise SystemExit(f"{home.endpoints_file} is missing. Start the stack with `cerebrum up`.")
    if os.fork():  # so that the supervisor is no child of the command that started it
        os._exit(0)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    asyncio.run(Supervisor(home, endpoints).run())


if __name__ == "__main__":
    _main()
