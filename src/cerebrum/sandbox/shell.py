"""Running a command on a checked-out workspace."""

from __future__ import annotations

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from cerebrum import limits, settings
from cerebrum.errors import CerebrumError
from cerebrum.sandbox import bubblewrap, mirrors, ports, toolchains, warden
from cerebrum.secrets import redact
from cerebrum.text import storable

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/usr/local/go/bin"
_VARIABLES = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "TERM": "dumb",
    "CI": "true",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
}
# Without these, package managers retry for minutes before they say that there is no network.
_OFFLINE = {"PIP_RETRIES": "0", "npm_config_fetch_retries": "0"}
_MAX_PRINTED_BYTES = 256 * limits.MIB
_MAX_COMMAND_BYTES = 120 * limits.KIB  # Linux takes 128 in one argument
# Printed from inside, so that a sandbox that failed to start is not taken for a failed command.
_STARTED = b"started:"


@dataclass(frozen=True)
class Ran:
    status: int | None
    """None if it was stopped at a limit, which `output` then names."""
    output: str
    """Standard output and error together, cut in the middle with a note if long."""


@dataclass(frozen=True)
class Shell:
    root: Path
    network: bool = False
    sandboxed: bool = True
    timeout_s: float = limits.PLUGIN_SECONDS
    memory_bytes: int = 4096 * limits.MIB
    file_bytes: int = 2048 * limits.MIB
    processes: int = 512
    output_bytes: int = 64 * limits.KIB
    """How much of the output is kept."""
    packages: Path | None = None
    """A folder made by `pip install --target`, which Python then imports from."""

    @property
    def workspace(self) -> Path:
        """Where a command finds `root`."""
        return bubblewrap.WORKSPACE if self.sandboxed else self.root.resolve()

    async def run(
        self,
        command: str | Sequence[str],
        env: Mapping[str, str] | None = None,
        files: Mapping[str, str] | None = None,
    ) -> Ran:
        """Text goes to `sh -c`. Cancelling the call ends the command and all that it started.

        Each text in `files` is put in a file, and its key is the variable that holds the path.
        Raises `no_sandbox` if a sandbox is wanted and cannot be had.
        """
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        if fault := _fault(argv):
            return Ran(126, f"The command was not run: {fault}.")
        wrapper = await asyncio.to_thread(bubblewrap.find) if self.sandboxed else None
        closed = None
        if self.sandboxed and self.network:
            closed = await asyncio.to_thread(ports.of_services, settings.environment())
        scratch = tempfile.mkdtemp(prefix="cerebrum-shell-")
        try:
            orders = self._orders(wrapper, argv, Path(scratch).resolve(), env or {}, files or {})
            return await _supervise(
                orders._replace(closed_ports=closed), _Output(self.output_bytes)
            )
        finally:
            warden.remove_tree(scratch)

    def _orders(
        self,
        wrapper: str | None,
        argv: list[str],
        scratch: Path,
        env: Mapping[str, str],
        files: Mapping[str, str],
    ) -> warden.Orders:
        seen = bubblewrap.SCRATCH if wrapper else scratch
        sources = mirrors.variables(os.environ) if self.network or not wrapper else _OFFLINE
        variables = {**_VARIABLES, **sources, **self._furnish(scratch, seen, files), **env}
        argv = ["/bin/sh", "-c", f'printf {_STARTED.decode()}; exec "$@"', "sh", *argv]
        if wrapper:
            readable = [*mirrors.files(sources), *filter(None, [self.packages])]
            walls = bubblewrap.arguments(self.root.resolve(), scratch, self.network, readable)
            # Set inside: a caller's LD_PRELOAD must not reach bubblewrap itself.
            inside = [word for pair in variables.items() for word in ("--setenv", *pair)]
            argv, variables = [wrapper, *inside, *walls, *argv], {}
        return warden.Orders(
            argv=argv,
            env=variables,
            cwd=str(self.root),
            scratch=str(scratch),
            timeout_s=self.timeout_s,
            memory_bytes=self.memory_bytes,
            file_bytes=self.file_bytes,
            processes=self.processes,
        )

    def _furnish(self, scratch: Path, seen: Path, files: Mapping[str, str]) -> dict[str, str]:
        """Fill the command's own folder, and give the variables that point into it."""
        (scratch / "home").mkdir()
        (scratch / "tmp").mkdir()
        toolchains.make_environment(scratch / "python", self.packages)
        for name, text in files.items():
            (scratch / name).write_bytes(text.encode(errors="replace"))
        path = [seen / "python/bin", *([self.packages / "bin"] if self.packages else [])]
        rest = _SYSTEM_PATH if self.sandboxed else os.environ.get("PATH", _SYSTEM_PATH)
        return {name: str(seen / name) for name in files} | {
            "CEREBRUM_PYTHON": str(seen / "python/bin/python"),
            "HOME": str(seen / "home"),
            "TMPDIR": "/tmp" if self.sandboxed else str(scratch / "tmp"),
            "PATH": ":".join([*map(str, path), rest]),
        }


async def why_no_sandbox() -> str | None:
    """None if this machine can sandbox a command."""
    try:
        await asyncio.to_thread(bubblewrap.find)
    except CerebrumError as error:
        return error.message
    return None


@dataclass
class _Output:
    """The start and the end of what a command prints."""

    limit: int
    size: int = 0
    kept: bytearray = field(default_factory=bytearray)

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self.kept += data
        # More than is shown, so that a key is still whole when it is redacted.
        keep = self.limit + 4 * limits.KIB
        if len(self.kept) > 2 * keep:
            del self.kept[keep:-keep]

    def text(self) -> str:
        text = redact(storable(self.kept.removeprefix(_STARTED).decode(errors="replace")))
        data, half = text.encode(), self.limit // 2
        if len(data) <= self.limit:
            return text
        cut = len(data) - 2 * half + self.size - len(self.kept)
        head, tail = (part.decode(errors="ignore") for part in (data[:half], data[-half:]))
        return f"{head}\n[… {cut:,} bytes of output left out …]\n{tail}"


def _fault(argv: list[str]) -> str | None:
    if not argv:
        return "it is empty"
    if any(word != storable(word) for word in argv):
        return "it holds a NUL or another character that no command can hold"
    if sum(len(word.encode()) for word in argv) > _MAX_COMMAND_BYTES:
        return f"it is longer than {_MAX_COMMAND_BYTES // limits.KIB} KiB; put it in a file"
    return None


async def _supervise(orders: warden.Orders, output: _Output) -> Ran:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-S", "-P", warden.__file__),
        env={"PYTHONPATH": str(Path(psutil.__file__).parent.parent), "PYTHONUTF8": "1"},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    reported = asyncio.create_task(process.stderr.read())
    printed = asyncio.create_task(_drain(process.stdout, output, process.stdin))
    try:
        process.stdin.write(json.dumps(orders).encode() + b"\n")
        await asyncio.wait([reported])
    finally:
        process.stdin.close()
        await asyncio.wait([reported])
        # Without a sandbox, a daemon that got away may hold the pipe open.
        await asyncio.wait([printed], timeout=5)
        printed.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 5)
    return _ending(reported.result(), output)


async def _drain(pipe: asyncio.StreamReader, output: _Output, leash: asyncio.StreamWriter) -> None:
    while data := await pipe.read(limits.MIB):
        output.add(data)
        if output.size > _MAX_PRINTED_BYTES:
            leash.close()


def _ending(report: bytes, output: _Output) -> Ran:
    try:
        ending = json.loads(report.splitlines()[0])
    except (ValueError, IndexError):
        said = report.decode(errors="replace").strip()[-500:] or "it was killed"
        raise CerebrumError("sandbox_failed", f"The command's supervisor failed: {said}") from None
    if output.size > _MAX_PRINTED_BYTES:
        ending = f"the output limit of {_MAX_PRINTED_BYTES // limits.MIB} MiB"
    if isinstance(ending, str):
        return Ran(None, f"{output.text().rstrip()}\n[Stopped at {ending}.]".lstrip())
    if not output.kept.startswith(_STARTED):
        raise CerebrumError("sandbox_failed", f"The command did not start: {output.text().strip()}")
    return Ran(ending, output.text())
