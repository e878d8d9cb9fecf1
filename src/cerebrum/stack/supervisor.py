"""The detached process that keeps one home's stack running.

SIGTERM drains the worker and then stops the servers. SIGUSR1 ends any restart back-off.
"""

import asyncio
import logging
import os
import signal
import time
from contextlib import suppress
from importlib.metadata import version

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.programs import conda
from cerebrum.stack import logs
from cerebrum.stack.api_socket import ApiSocket
from cerebrum.stack.endpoints import Endpoints, embedded_servers
from cerebrum.stack.home import Home, read_json
from cerebrum.stack.ollama_proxy import start_proxy
from cerebrum.stack.postgres import PostgresService, kill_stray_backends
from cerebrum.stack.process_monitor import ProcessMonitor
from cerebrum.stack.services import (
    ApiService,
    OllamaService,
    RedisService,
    StackService,
    TemporalService,
    WorkerService,
    roles_to_start_on_demand,
    secondary_roles,
)
from cerebrum.stack.state import StackProcess, StackState
from cerebrum.util.on_demand import DemandFiles

_log = logging.getLogger(__name__)
_TICK_S = 0.5
_OLLAMA_START_S = 120
_UNCHECKED_S = 15


class Supervisor:
    def __init__(self, home: Home, endpoints: Endpoints) -> None:
        self._home = home
        self._endpoints = endpoints
        # Held open, so that a new home at the same path cannot get the same inode.
        self._run_dir = os.open(home.run_dir, os.O_RDONLY)
        self._state = StackState(str(home.path), StackState.load(home).processes)
        self._state.version = version("cerebrum-flows")
        self._state.side_roles = secondary_roles(os.environ)
        self._on_demand = roles_to_start_on_demand(os.environ)
        self._demand = DemandFiles(home.run_dir)
        self._api_socket = ApiSocket(endpoints.ports["api"])
        self._monitors: dict[str, ProcessMonitor] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stop = asyncio.Event()
        self._installing = asyncio.Lock()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop.set)
        loop.add_signal_handler(signal.SIGINT, self._stop.set)
        loop.add_signal_handler(signal.SIGUSR1, self._retry_now)
        proxy = await start_proxy(self._endpoints.ports["ollama_door"], self._start_ollama)
        self._rest_roles_without_a_process()
        if "api" in self._state.side_roles:
            with suppress(OSError):  # the API that a killed supervisor left still has it
                self._api_socket.open()
        self._state.processes["supervisor"] = StackProcess.of(os.getpid())
        self._publish()
        self._start_services()
        housekeeping = asyncio.create_task(self._run_housekeeping())
        starting = asyncio.create_task(self._run_secondary_roles())
        await self._stop.wait()
        starting.cancel()
        await self._shut_down()
        housekeeping.cancel()
        proxy.close()
        os._exit(0)  # without waiting for a download's thread

    def _rest_roles_without_a_process(self) -> None:
        for role in set(self._on_demand) - set(self._state.alive()):
            self._demand.take_request(role)  # a stale one: work that is left will be seen again
            if not ((process := self._state.processes.get(role)) and process.exists()):
                self._state.processes.pop(role, None)
                self._state.resting.append(role)

    def _start_services(self) -> None:
        embedded = embedded_servers(read_json(self._home.env_file))
        self._supervise(WorkerService(self._home, self._endpoints, "jobs"))
        for server in (PostgresService, TemporalService, RedisService):
            if server.name in embedded:
                self._supervise(server(self._home, self._endpoints))
        if OllamaService.name in self._state.alive():
            self._supervise(OllamaService(self._home, self._endpoints))

    async def _run_secondary_roles(self) -> None:
        """Start the secondary roles after the worker, so that they do not slow a cold start."""
        while self._worker_is_starting():
            await asyncio.sleep(0.02)
        for role in self._state.side_roles:
            if role == "api":
                self._supervise(ApiService(self._home, self._endpoints, self._api_socket))
            else:
                self._supervise(WorkerService(self._home, self._endpoints, role))
        await self._request_all_while_unchecked()

    def _worker_is_starting(self) -> bool:
        worker = self._state.processes.get("worker")
        return "worker" not in self._state.failures and not (worker and worker.ready)

    async def _request_all_while_unchecked(self) -> None:
        """The worker looks for the other roles' work. While it cannot, any may have some."""
        check, checked_at = self._demand.last_check(), time.monotonic()
        while self._on_demand:
            await asyncio.sleep(_TICK_S)
            if check != (check := self._demand.last_check()) or self._worker_is_starting():
                checked_at = time.monotonic()
            elif time.monotonic() - checked_at > _UNCHECKED_S:
                for role in self._on_demand:
                    self._demand.request(role)

    def _supervise(self, service: StackService) -> None:
        if service.name not in self._monitors:
            monitor = self._monitors[service.name] = ProcessMonitor(
                service, self._state, self._publish
            )
            self._tasks[service.name] = asyncio.create_task(monitor.run())

    def _retry_now(self) -> None:
        for monitor in self._monitors.values():
            monitor.retry_now()

    async def _start_ollama(self) -> int:
        async with self._installing:
            await asyncio.to_thread(conda.install, [OllamaService.name], _log.info)
        began = time.time()
        self._supervise(OllamaService(self._home, self._endpoints))
        while not ((process := self._state.alive().get(OllamaService.name)) and process.ready):
            failure = self._state.failures.get(OllamaService.name)
            if (failure and failure.at >= began) or time.time() - began > _OLLAMA_START_S:
                reason = failure.reason if failure else f"See {self._home.log(OllamaService.name)}."
                raise CerebrumError(ErrorCode.STACK_FAILED, f"It did not start. {reason}")
            self._monitors[OllamaService.name].retry_now()
            await asyncio.sleep(0.05)
        return self._endpoints.ports[OllamaService.name]

    async def _run_housekeeping(self) -> None:
        while self._home_exists():
            self._publish()
            if "api" in self._state.failures and "api" not in self._state.processes:
                self._api_socket.refuse_waiting("The API did not start. See `cerebrum doctor`.")
            for name in ("supervisor", *self._monitors):
                logs.rotate(self._home.log(name))
            await asyncio.sleep(_TICK_S)
        # The home was deleted, so draining is pointless: no result could be stored.
        self._stop.set()
        for monitor in self._monitors.values():
            monitor.disable()
        if worker := self._state.processes.get("worker"):
            worker.kill()

    async def _shut_down(self) -> None:
        _log.info("stopping")
        self._state.stopping = True
        self._publish()
        self._monitors["worker"].disable()
        if worker := self._state.processes.get("worker"):
            worker.send_signal(signal.SIGTERM)
        await asyncio.wait([self._tasks["worker"]])
        for monitor in self._monitors.values():
            monitor.disable()
        self._api_socket.close()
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
        if self._home_exists() and StackState.load(self._home) != self._state:
            with suppress(OSError):  # the next tick tries again
                self._state.save(self._home)


def _main() -> None:
    home = Home.of(os.environ)
    endpoints = Endpoints.load(home)
    if endpoints is None:
        raise SystemExit(f"{home.endpoints_file} is missing. Start the stack with `cerebrum up`.")
    if os.fork():  # detach from the command that started the supervisor
        os._exit(0)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    asyncio.run(Supervisor(home, endpoints).run())


if __name__ == "__main__":
    _main()
