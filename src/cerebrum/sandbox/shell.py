"""`Shell`, which runs a command on a checked-out workspace, with limits and in a sandbox."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from cerebrum import limits, settings
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.sandbox import bubblewrap, limited_runner, mirrors, ports, toolchains
from cerebrum.util.secrets import redact
from cerebrum.util.text import storable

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
# Without these, package managers retry for minutes before they report that there is no network.
_OFFLINE = {"PIP_RETRIES": "0", "npm_config_fetch_retries": "0"}
_MAX_OUTPUT_BYTES = 256 * limits.MIB
_MAX_COMMAND_BYTES = 120 * limits.KIB  # Linux takes 128 in one argument
# Printed inside the sandbox, to distinguish a sandbox that did not start from a failed command.
_STARTED = b"started:"


@dataclass(frozen=True)
class Ran:
    status: int | None
    """The exit status, or None if the command was stopped at a limit, which `output` names."""
    output: str
    """Standard output and error together, cut in the middle with a note if long."""
    stderr: str = ""
    """Standard error, if the shell keeps it apart. It is then not in `output`."""
    is_cut: bool = False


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
    stderr_bytes: int = 0
    """If set, standard error is kept apart from the output, up to this size."""
    packages: Path | None = None
    """A folder made by `pip install --target`, which Python then imports from."""

    @property
    def workspace(self) -> Path:
        """The path of `root` as a command sees it."""
        return bubblewrap.WORKSPACE if self.sandboxed else self.root.resolve()

    async def run(
        self,
        command: str | Sequence[str],
        env: Mapping[str, str] | None = None,
        files: Mapping[str, str] | None = None,
    ) -> Ran:
        """Run a command; a string goes to `sh -c`. Cancelling kills it and all its children.

        Each text in `files` is written to a file, whose path is put in the variable of that name.
        Raises `no_sandbox` if a sandbox is required and unavailable.
        """
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        if problem := _command_problem(argv):
            return Ran(126, f"The command was not run: {problem}.")
        bwrap = await asyncio.to_thread(bubblewrap.find) if self.sandboxed else None
        closed = None
        if self.sandboxed and self.network:
            closed = await asyncio.to_thread(ports.service_ports, settings.environment())
        scratch = tempfile.mkdtemp(prefix="cerebrum-shell-")
        try:
            spec = self._build_spec(bwrap, argv, Path(scratch).resolve(), env or {}, files or {})
            spec = spec._replace(closed_ports=closed)
            output, errors = _ShellOutput(self.output_bytes), _ShellOutput(self.stderr_bytes)
            async with _pipe_into(errors) if self.stderr_bytes else nullcontext() as stderr_fd:
                report = await _supervise(spec._replace(stderr_fd=stderr_fd), output)
            return _parse_result(report, output, errors.text())
        finally:
            limited_runner.remove_tree(scratch)

    def _build_spec(
        self,
        bwrap: str | None,
        argv: list[str],
        scratch: Path,
        env: Mapping[str, str],
        files: Mapping[str, str],
    ) -> limited_runner.CommandSpec:
        mounted = bubblewrap.SCRATCH if bwrap else scratch
        sources = mirrors.variables(os.environ) if self.network or not bwrap else _OFFLINE
        variables = {**_VARIABLES, **sources, **self._fill_scratch(scratch, mounted, files), **env}
        argv = ["/bin/sh", "-c", f'printf {_STARTED.decode()}; exec "$@"', "sh", *argv]
        if bwrap:
            readable = [*mirrors.files(sources), *filter(None, [self.packages])]
            mounts = bubblewrap.arguments(self.root.resolve(), scratch, self.network, readable)
            # Set inside: a caller's LD_PRELOAD must not reach bubblewrap itself.
            env_args = [word for pair in variables.items() for word in ("--setenv", *pair)]
            argv, variables = [bwrap, *env_args, *mounts, *argv], {}
        return limited_runner.CommandSpec(
            argv=argv,
            env=variables,
            cwd=str(self.root),
            scratch=str(scratch),
            timeout_s=self.timeout_s,
            memory_bytes=self.memory_bytes,
            file_bytes=self.file_bytes,
            processes=self.processes,
        )

    def _fill_scratch(
        self, scratch: Path, mounted: Path, files: Mapping[str, str]
    ) -> dict[str, str]:
        """Fill the command's scratch folder, and return the variables that point into it."""
        (scratch / "home").mkdir()
        (scratch / "tmp").mkdir()
        toolchains.make_environment(scratch / "python", self.packages, self.workspace)
        for name, text in files.items():
            (scratch / name).write_bytes(text.encode(errors="replace"))
        path = [mounted / "python/bin", *([self.packages / "bin"] if self.packages else [])]
        path += toolchains.program_folders() if self.sandboxed else []
        rest = _SYSTEM_PATH if self.sandboxed else os.environ.get("PATH", _SYSTEM_PATH)
        return {name: str(mounted / name) for name in files} | {
            "CEREBRUM_PYTHON": str(mounted / "python/bin/python"),
            "HOME": str(mounted / "home"),
            "TMPDIR": "/tmp" if self.sandboxed else str(scratch / "tmp"),
            "PATH": ":".join([*map(str, path), rest]),
        }


async def sandbox_error() -> str | None:
    """Return why this machine cannot sandbox a command, or None if it can."""
    try:
        await asyncio.to_thread(bubblewrap.find)
    except CerebrumError as error:
        return error.message
    return None


@dataclass
class _ShellOutput:
    """A buffer that keeps the start and the end of a command's output."""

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


def _command_problem(argv: list[str]) -> str | None:
    if not argv:
        return "it is empty"
    if any(word != storable(word) for word in argv):
        return "it holds a NUL or another character that no command can hold"
    if sum(len(word.encode()) for word in argv) > _MAX_COMMAND_BYTES:
        return f"it is longer than {_MAX_COMMAND_BYTES // limits.KIB} KiB; put it in a file"
    return None


@asynccontextmanager
async def _pipe_into(output: _ShellOutput) -> AsyncIterator[int]:
    """Yield a file descriptor, and add all that is written to it to `output`."""
    read_fd, write_fd = os.pipe()
    closed = asyncio.Event()

    class Collector(asyncio.Protocol):
        def data_received(self, data: bytes) -> None:
            output.add(data)

        def connection_lost(self, exc: Exception | None) -> None:
            closed.set()

    with os.fdopen(read_fd, "rb") as reader, os.fdopen(write_fd, "wb") as writer:
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(Collector, reader)
        try:
            yield write_fd
            writer.close()
            with suppress(TimeoutError):  # Without a sandbox, a daemon may hold the pipe open.
                await asyncio.wait_for(closed.wait(), 5)
        finally:
            transport.close()


async def _supervise(spec: limited_runner.CommandSpec, output: _ShellOutput) -> bytes:
    """Run the command, and return the runner's report."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-S", "-P", limited_runner.__file__),
        env={"PYTHONPATH": str(Path(psutil.__file__).parent.parent), "PYTHONUTF8": "1"},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
        pass_fds=[spec.stderr_fd] if spec.stderr_fd else [],
    )
    assert process.stdin and process.stdout and process.stderr
    report_task = asyncio.create_task(process.stderr.read())
    output_task = asyncio.create_task(_drain(process.stdout, output, process.stdin))
    try:
        process.stdin.write(json.dumps(spec).encode() + b"\n")
        await asyncio.wait([report_task])
    finally:
        process.stdin.close()
        await asyncio.wait([report_task])
        # Without a sandbox, an escaped daemon may hold the pipe open.
        await asyncio.wait([output_task], timeout=5)
        output_task.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 5)
    return report_task.result()


async def _drain(
    pipe: asyncio.StreamReader, output: _ShellOutput, stdin: asyncio.StreamWriter
) -> None:
    while data := await pipe.read(limits.MIB):
        output.add(data)
        if output.size > _MAX_OUTPUT_BYTES:
            stdin.close()


def _parse_result(report: bytes, output: _ShellOutput, stderr: str) -> Ran:
    try:
        outcome = json.loads(report.splitlines()[0])
    except (ValueError, IndexError):
        detail = report.decode(errors="replace").strip()[-500:] or "it was killed"
        message = f"The command's supervisor failed: {detail}"
        raise CerebrumError(ErrorCode.SANDBOX_FAILED, message) from None
    if output.size > _MAX_OUTPUT_BYTES:
        outcome = f"the output limit of {_MAX_OUTPUT_BYTES // limits.MIB} MiB"
    if isinstance(outcome, str):
        return Ran(None, f"{output.text().rstrip()}\n[Stopped at {outcome}.]".lstrip(), stderr)
    if not output.kept.startswith(_STARTED):
        raise CerebrumError(
            ErrorCode.SANDBOX_FAILED,
            f"The command did not start: {(output.text() + stderr).strip()}",
        )
    return Ran(outcome, output.text(), stderr, output.size - len(_STARTED) > output.limit)
