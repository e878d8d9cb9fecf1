"""Locating bubblewrap, and building the arguments that define what a command can see."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cerebrum import settings
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.programs import conda
from cerebrum.sandbox import toolchains

WORKSPACE = Path("/workspace")
SCRATCH = Path("/sandbox")

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store"
_ETC = (
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl* nsswitch.conf localtime os-release "
    "protocols services mime.types fonts java* python3* maven/m2.conf maven/logging "
    "ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies "
    "pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf"
)
# Folders under /usr that hold settings, data and applications instead of tools.
_HIDDEN = ("/usr/etc", "/usr/src", "/usr/local/etc", "/usr/local/src", "/usr/local/var")
_MAX_THREADS = 8_192
_RETRY_S = 60


@dataclass(frozen=True)
class _BubblewrapProbe:
    program: str = ""
    error: str = ""
    at: float = field(default_factory=time.monotonic)


_lock = threading.Lock()
_probes: dict[str, _BubblewrapProbe] = {}


def find() -> str:
    """Return the path of a working bubblewrap. A failure may be temporary, so its cache expires."""
    with _lock:
        on_path = shutil.which("bwrap") or ""
        probe = _probes.get(on_path)
        if probe is None or (probe.error and time.monotonic() - probe.at > _RETRY_S):
            probe = _probes[on_path] = _probe(on_path)
    if probe.error:
        raise CerebrumError(ErrorCode.NO_SANDBOX, probe.error)
    return probe.program


def arguments(root: Path, scratch: Path, network: bool, readable: Iterable[Path] = ()) -> list[str]:
    """Return the arguments between `bwrap` and the command, and create their files in `scratch`."""
    args = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox"]
    args += ["--die-with-parent", "--new-session", *(["--share-net"] if network else [])]
    args += ["--proc", "/proc", "--dev", "/dev", "--bind", str(scratch), str(SCRATCH)]
    for name, target in (("tmp", "/tmp"), ("shm", "/dev/shm")):
        (scratch / name).mkdir(exist_ok=True)
        args += ["--bind", str(scratch / name), target]
    args += _read_only_mounts([*_system_paths(network), *toolchains.folders(), *readable])
    args += _synthetic_etc_files(scratch, network)
    args += ["--bind", str(root), str(WORKSPACE), "--chdir", str(WORKSPACE)]
    # Hooks and settings there would be run by the worker's own git, outside the sandbox.
    if (git := root / ".git").exists() and not git.is_symlink():
        args += ["--ro-bind", str(git), str(WORKSPACE / ".git")]
    # Root needs no capability to write to /proc/sys.
    args += ["--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--"]
    if Path("/usr/bin/prlimit").exists():  # set inside, where only the command's threads count
        args += ["/bin/sh", "-c", f'/usr/bin/prlimit -p $$ -u{_MAX_THREADS} 2>&-; exec "$@"', "sh"]
    return args


def _system_paths(network: bool) -> list[Path]:
    names = _ETC.split() + (["resolv.conf", "hosts", "gai.conf"] if network else [])
    in_etc = [path for name in names for path in Path("/etc").glob(name)]
    return [*map(Path, _SYSTEM.split()), *in_etc]


def _private_paths() -> list[Path]:
    env = os.environ
    named = (env.get(f"CEREBRUM_{name}") for name in ("CONFIG_DIR", "KNOWLEDGE_DIR", "ENV_FILE"))
    paths = [Path.home(), Path("/proc/self/cwd"), settings.home_dir(env)]
    paths += [Path(path).expanduser() for path in named if path]
    return [path.resolve() for path in paths]


def _is_mountable(path: Path) -> bool:
    return os.access(path, os.R_OK) and (path.is_dir() or path.is_file())


def _read_only_mounts(paths: list[Path]) -> Iterator[str]:
    """Yield arguments that mount each path as on the host, and mask private paths inside it."""
    private, mounted = _private_paths(), dict[Path, Path]()
    for path in sorted(set(paths)):
        if any(path.is_relative_to(taken) for taken in (*mounted, WORKSPACE, SCRATCH)):
            continue
        if _is_mountable(path) and not any(
            path.resolve() == folder or Path.home().is_relative_to(path.resolve())
            for folder in private
        ):
            mounted[path] = path.resolve()
            yield from ("--ro-bind", str(mounted[path]), str(path))
    hidden = sorted(filter(os.path.exists, {*private, *map(Path, _HIDDEN)}), reverse=True)
    for path, source in mounted.items():
        for inner in (folder for folder in hidden if source in folder.parents):
            target = str(path / inner.relative_to(source))
            if not inner.is_dir():
                yield from ("--ro-bind", os.devnull, target)
                continue
            yield from ("--tmpfs", target)
            for tool in set(paths):
                if inner in tool.parents and _is_mountable(tool):
                    yield from ("--ro-bind", str(tool), str(tool))
            yield from ("--remount-ro", target)


def _synthetic_etc_files(scratch: Path, network: bool) -> Iterator[str]:
    files = {
        "passwd": f"sandbox:x:{os.getuid()}:{os.getgid()}::{SCRATCH}/home:/bin/sh\n",
        "group": f"sandbox:x:{os.getgid()}:\n",
    }
    if not network:
        files["hosts"] = "127.0.0.1 localhost sandbox\n::1 localhost\n"
    for name, text in files.items():
        (scratch / name).write_text(text)
        yield from ("--ro-bind", str(scratch / name), f"/etc/{name}")


def _probe(on_path: str) -> _BubblewrapProbe:
    if sys.platform != "linux":
        return _BubblewrapProbe(error="The sandbox, bubblewrap, runs only on Linux.")
    if on_path and not _start_error(on_path):
        return _BubblewrapProbe(on_path)
    try:
        conda.install(["bubblewrap"], lambda line: print(line, file=sys.stderr, flush=True))
    except (CerebrumError, OSError) as error:
        message = f"There is no working bubblewrap (bwrap) on the PATH. {error}"
        return _BubblewrapProbe(error=message)
    program = str(conda.PROGRAMS["bubblewrap"].binary)
    if failure := _start_error(program):
        message = (
            f"bubblewrap cannot make a sandbox here ({failure}). It needs user namespaces, which "
            "containers and AppArmor often forbid: allow them, or install the system's bubblewrap."
        )
        return _BubblewrapProbe(error=message)
    return _BubblewrapProbe(program)


def _start_error(program: str) -> str:
    """Start the same sandbox that commands get. Return the error, or "" if it works."""
    try:
        with tempfile.TemporaryDirectory(prefix="cerebrum-probe-") as folder:
            args = [program, *arguments(Path(folder), Path(folder), network=False)]
            result = subprocess.run(
                [*args, "/bin/sh", "-c", "echo $PWD"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={},
                timeout=60,
                check=False,
            )
    except (OSError, subprocess.SubprocessError) as error:
        return type(error).__name__
    if result.stdout.strip() == bytes(WORKSPACE):
        return ""
    return result.stderr.decode(errors="replace").strip() or f"exit status {result.returncode}"
