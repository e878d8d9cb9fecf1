"""A CEREBRUM_HOME with its own real stack, driven as a user would."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from cerebrum.stack import control
from cerebrum.stack.home import Home as StackHome
from cerebrum.stack.state import StackState

_PREFIXES = (
    *("TEMPORAL_", "CEREBRUM_", "ANTHROPIC_", "OPENAI_", "QDRANT_"),
    *("SEARXNG_", "TAVILY_", "OPENALEX_", "ARXIV_", "VERCEL_", "SLACK_"),
)
_NAMES = ("DATABASE_URL", "REDIS_URL", "OLLAMA_HOST", "EMBEDDING_PROVIDER", "EMBED_DIMENSIONS")


def is_developers_own(variable):
    """Whether a variable could point a test at a developer's real account or service."""
    return variable != "CEREBRUM_CACHE_DIR" and (
        variable.startswith(_PREFIXES) or variable.endswith("_API_KEY") or variable in _NAMES
    )


def eventually(condition, timeout_s=60):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
        time.sleep(0.05)
    return value


async def until(condition, timeout_s=90):
    """Poll `condition`, which may be async, and return its first true value."""
    deadline = time.monotonic() + timeout_s
    while True:
        value = condition()
        if value := await value if asyncio.iscoroutine(value) else value:
            return value
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        await asyncio.sleep(0.03)


class Home:
    def __init__(self, path, **env):
        self.path = Path(path)
        self.env = {
            **{name: value for name, value in os.environ.items() if not is_developers_own(name)},
            "CEREBRUM_HOME": str(path),
            "CEREBRUM_WITHOUT": "inference,learner,api",
            **{name: str(value) for name, value in env.items()},
        }

    def cli(self, *args, env=None, input=None, cwd=None, timeout=150):
        """Run a command. `env` goes on top of the home's, and a None in it unsets."""
        variables = {**self.env, **(env or {})}
        return subprocess.run(
            [sys.executable, "-m", "cerebrum", *map(str, args)],
            env={name: str(value) for name, value in variables.items() if value is not None},
            input=input or "",
            cwd=cwd,
            timeout=timeout,
            capture_output=True,
            text=True,
        )

    def json(self, *args, **options):
        """Run a command with --json and return its output, whatever the exit status."""
        done = self.cli(*args, "--json", **options)
        if args[0] == "events" and done.returncode == 0:
            return [json.loads(line) for line in done.stdout.splitlines()]
        assert done.stdout, f"no output, exit status {done.returncode}:\n{done.stderr}"
        return json.loads(done.stdout)

    def up(self):
        done = self.cli("up")
        assert done.returncode == 0, done.stderr
        return self.stack()

    def start(self):
        """Like `up`, but in this process, which is faster."""
        return control.ensure_up(self.env, starts_jobs=True, say=print)

    def stack(self):
        stack = control.running(self.env)
        assert stack is not None, "the stack is not running"
        return stack

    def down(self, wait_s=10):
        control.down(self.env, wait_s, lambda _: None)

    def kill(self, process_name):
        """SIGKILL one of the stack's processes, and wait until its replacement is ready."""
        pid = self.stack().processes[process_name]
        os.kill(pid, signal.SIGKILL)
        if process_name == "supervisor":  # only a command brings this one back
            control.ensure_up(self.env, starts_jobs=False, say=lambda _: None)
            return

        def replaced():
            process = StackState.load(StackHome.of(self.env)).alive().get(process_name)
            return process and process.pid != pid and process.ready

        eventually(replaced, 120)

    def log(self, process_name):
        return StackHome.of(self.env).log(process_name).read_text(errors="replace")
