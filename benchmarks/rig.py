"""A throwaway stack, with the provider, the floors and the peer each in a process of its own."""

import asyncio
import hashlib
import json
import subprocess
import sys
import venv
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import httpx2
import psutil

from benchmarks import calling_floor, floor
from benchmarks.timing import Work
from tests.support.engine import Engine, model, unique
from tests.support.stack import Home

_HERE = Path(__file__).parent
_ECHO = """
from cerebrum import register_tool

@register_tool("echo")
def echo(text: str):
    "Say the text back, at the length of a short file."
    return text * 100
"""


def chain(count: int) -> str:
    """Return a scenario of `count` levels, each of which reads the one before."""
    rest = [f'{{id: l{n}, prompt: "{{{{ prompt }}}} {{{{ output }}}}"}}' for n in range(1, count)]
    return f"levels: [{', '.join(['{id: l0}', *rest])}]"


class Rig:
    def __init__(self, engine: Engine, running: ExitStack) -> None:
        self.engine = engine
        self._running = running
        self.expected_calls: dict[str, int] = {}

    def job(
        self, body: str, prompt: str = "hello", *, calls: int, says: str = "", **fields: object
    ) -> Work:
        """Runs the scenario from a plain Temporal client, and looks for `says` in its output.

        `check` then counts its model calls.
        """
        scenario, given = self.engine.write(body), {"prompt": prompt, **fields}

        async def run() -> None:
            execute = self.engine.temporal.execute_workflow
            result = await execute(scenario, given, id=unique(), task_queue="cerebrum")
            assert result["status"] == "succeeded", result
            assert says in str(result["output"]), result

        self.expected_calls[scenario] = calls
        return run

    def floor(self) -> Work:
        address = self.engine.stack.temporal_address
        _start(self._running, sys.executable, "-m", floor.__name__, address)
        execute = self.engine.temporal.execute_workflow
        return lambda: execute(floor.QUEUE, id=unique(), task_queue=floor.QUEUE)

    def calling_floor(self, prompt: str = "hello") -> Work:
        stack, queue = self.engine.stack, calling_floor.QUEUE
        worker = _start(self._running, sys.executable, "-m", calling_floor.__name__)
        addresses = stack.temporal_address, stack.database_url, self.engine.provider.url
        print(*addresses, file=worker.stdin, flush=True)

        async def run() -> None:
            execute = self.engine.temporal.execute_workflow
            assert "ok" in await execute(queue, prompt, id=unique(), task_queue=queue)

        return run

    def peer(self) -> "Peer":
        return Peer(_start(self._running, _peer_python(), "-I", _HERE / "peer.py"), self.engine)

    def http(self) -> httpx2.AsyncClient:
        made = self.engine.home.json("token", "create", "--tenant", "default", "--role", "admin")
        headers = {"authorization": f"Bearer {made['token']}"}
        url = self.engine.stack.api_url
        return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False)

    def process(self, name: str) -> psutil.Process:
        return psutil.Process(self.engine.home.stack().processes[name])

    def check(self) -> None:
        """A job that skipped a call, or its record, would be fast for the wrong reason."""
        rows = self.engine.sql(
            """SELECT scenario_id,
                      (SELECT count(reply) FROM calls c WHERE c.job_id = j.job_id) AS answers,
                      (SELECT count(*) FROM events e
                       WHERE e.job_id = j.job_id AND type = 'budget_consumed') AS charges
               FROM jobs j WHERE scenario_id = ANY(%s)""",
            list(self.expected_calls),
        )
        for row in rows:
            assert row["answers"] == row["charges"] == self.expected_calls[row["scenario_id"]], row


class Peer:
    def __init__(self, process: subprocess.Popen[str], engine: Engine) -> None:
        self._process = process
        self._send(database_url=engine.stack.database_url, provider_url=engine.provider.url)

    def work(self, prompt: str, jobs: int = 1, in_flight: int = 1) -> Work:
        """The peer times itself, so that the pipe is not counted against it."""

        async def run() -> float:
            self._send(prompt=prompt, jobs=jobs, in_flight=in_flight)
            return float(await asyncio.to_thread(self._process.stdout.readline))

        return run

    def _send(self, **fields: object) -> None:
        print(json.dumps(fields), file=self._process.stdin, flush=True)


@asynccontextmanager
async def rig(*, api: bool = False, url: str | None = None) -> AsyncIterator[Rig]:
    """`url` names a provider to use in place of the usual one."""
    without = "knowledge,background,inference,learner" + ("" if api else ",api")
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory()))
        url = url or _start(running, sys.executable, "-m", "benchmarks.provider").stdout.readline()
        engine = Engine(
            lambda **env: Home(folder / "home", CEREBRUM_WITHOUT=without, **env),
            folder,
            SimpleNamespace(url=url.strip()),
        )
        able = {"context_tokens": 100_000_000, "features": ["tools", "json_schema", "vision"]}
        engine.configure([model("acme:small", price=(0.01, 0.02), **able)])
        (engine.scenarios / "plugins" / "echo.py").write_text(_ECHO)
        running.callback(engine.home.down)
        await engine.up()
        yield (made := Rig(engine, running))
        made.check()


def _start(running: ExitStack, *command: str | Path) -> subprocess.Popen[str]:
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    running.enter_context(process)
    running.callback(process.kill)
    return process


def _peer_python() -> Path:
    """The peer is installed on first use, under `build/`, apart from Cerebrum's dependencies."""
    pins = _HERE / "peer-requirements.txt"
    folder = _HERE.parent / "build" / "peer"
    python = folder / "bin" / "python"
    installed = folder / hashlib.sha256(pins.read_bytes() + bytes(folder)).hexdigest()
    if not installed.exists():
        print(f"Installing the peer into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--requirement", pins], check=True)
        installed.touch()
    return python
