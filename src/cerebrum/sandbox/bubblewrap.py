"""Finding bubblewrap, and telling it what a command may see."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cerebrum import settings
from cerebrum.errors import CerebrumError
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
# Settings, data and applications live here, among the programs.
_HIDDEN = ("/usr/etc", "/usr/src", "/usr/local/etc", "/usr/local/src", "/usr/local/var")
_MAX_THREADS = 8_192
_RETRY_S = 60


@dataclass(frozen=True)
class _Probe:
    program: str = ""
    why_not: str = ""
    at: float = 0


_lock = threading.Lock()
_probes: dict[str, _Probe] = {}


def find() -> str:
    """A bubblewrap that works here. A failure may pass, so it is remembered only briefly."""
    with _lock:
        on_path = shutil.which("bwrap") or ""
        known = _probes.get(on_path)
        if known is None or (known.why_not and time.monotonic() - known.at > _RETRY_S):
            known = _probes[on_path] = _probe(on_path)
    if known.why_not:
        raise CerebrumError("no_sandbox", known.why_not)
    return known.program


def arguments(root: Path, scratch: Path, network: bool, readable: Iterable[Path] = ()) -> list[str]:
    """What goes between `bwrap` and the command. Fills `scratch` with what that needs."""
    words = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox"]
    words += ["--die-with-parent", "--new-session", *(["--share-net"] if network else [])]
    words += ["--proc", "/proc", "--dev", "/dev", "--bind", str(scratch), str(SCRATCH)]
    for name, place in (("tmp", "/tmp"), ("shm", "/dev/shm")):
        (scratch / name).mkdir(exist_ok=True)
        words += ["--bind", str(scratch / name), place]
    words += _read_only([*_system(network), *toolchains.folders(), *readable])
    words += _made_up_files(scratch, network)
    words += ["--bind", str(root), str(WORKSPACE), "--chdir", str(WORKSPACE)]
    # Hooks and settings there would be run by the worker's own git, outside the sandbox.
    if (git := root / ".git").exists() and not git.is_symlink():
        words += ["--ro-bind", str(git), str(WORKSPACE / ".git")]
    # Root needs no capability to write to /proc/sys.
    words += ["--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--"]
    if Path("/usr/bin/prlimit").exists():  # set inside, where only the command's threads count
        words += ["/bin/sh", "-c", f'/usr/bin/prlimit -p $$ -u{_MAX_THREADS} 2>&-; exec "$@"', "sh"]
    return words


def _system(network: bool) -> list[Path]:
    names = _ETC.split() + (["resolv.conf", "hosts", "gai.conf"] if network else [])
    in_etc = [found for name in names for found in Path("/etc").glob(name)]
    return [*map(Path, _SYSTEM.split()), *in_etc]


def _private() -> list[Path]:
    env = os.environ
    named = (env.get(f"CEREBRUM_{name}") for name in ("CONFIG_DIR", "KNOWLEDGE_DIR", "ENV_FILE"))
    found = [Path.home(), Path("/proc/self/cwd"), settings.home_dir(env)]
    found += [Path(path).expanduser() for path in named if path]
    return [path.resolve() for path in found]


def _mountable(path: Path) -> bool:
    return os.access(path, os.R_OK) and (path.is_dir() or path.is_file())


def _read_only(wanted: list[Path]) -> Iterator[str]:
    """Mount each path where it is on the host, and cover what is private within it."""
    private, mounted = _private(), dict[Path, Path]()
    for path in sorted(set(wanted)):
        if any(path.is_relative_to(taken) for taken in (*mounted, WORKSPACE, SCRATCH)):
            continue
        if _mountable(path) and not any(
            path.resolve() == folder or Path.home().is_relative_to(path.resolve())
            for folder in private
        ):
            mounted[path] = path.resolve()
            yield from ("--ro-bind", str(mounted[path]), str(path))
    hidden = sorted(filter(os.path.exists, {*private, *map(Path, _HIDDEN)}), reverse=True)
    for path, source in mounted.items():
        for inner in (found for found in hidden if source in found.parents):
            place = str(path / inner.relative_to(source))
            if not inner.is_dir():
                yield from ("--ro-bind", os.devnull, place)
                continue
            yield from ("--tmpfs", place)
            for tool in (
                tool for tool in set(wanted) if inner in tool.parents and _mountable(tool)
            ):
                yield from ("--ro-bind", str(tool), str(tool))
            yield from ("--remount-ro", place)


def _made_up_files(scratch: Path, network: bool) -> Iterator[str]:
    files = {
        "passwd": f"sandbox:x:{os.getuid()}:{os.getgid()}::{SCRATCH}/home:/bin/sh\n",
        "group": f"sandbox:x:{os.getgid()}:\n",
    }
    if not network:
        files["hosts"] = "127.0.0.1 localhost sandbox\n::1 localhost\n"
    for name, text in files.items():
        (scratch / name).write_text(text)
        yield from ("--ro-bind", str(scratch / name), f"/etc/{name}")


def _probe(on_path: str) -> _Probe:
    if sys.platform != "linux":
        return _Probe(why_not="The sandbox, bubblewrap, runs only on Linux.", at=time.monotonic())
    if on_path and not _refusal(on_path):
        return _Probe(on_path)
    try:
        conda.install(["bubblewrap"], lambda line: print(line, file=sys.stderr, flush=True))
    except (CerebrumError, OSError) as error:
        why = f"There is no working bubblewrap (bwrap) on the PATH. {error}"
        return _Probe(why_not=why, at=time.monotonic())
    program = str(conda.PROGRAMS["bubblewrap"].binary)
    if refusal := _refusal(program):
        why = (
            f"bubblewrap cannot make a sandbox here ({refusal}). It needs user namespaces, which "
            "containers and AppArmor often forbid: allow them, or install the system's bubblewrap."
        )
        return _Probe(why_not=why, at=time.monotonic())
    return _Probe(program)


def _refusal(program: str) -> str:
    """Try the very sandbox that commands get."""
    try:
        with tempfile.TemporaryDirectory(prefix="cerebrum-probe-") as folder:
            words = [program, *arguments(Path(folder), Path(folder), network=False)]
            tried = subprocess.run(
                [*words, "/bin/sh", "-c", "echo $PWD"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={},
                timeout=60,
                check=False,
            )
    except (OSError, subprocess.SubprocessError) as error:
        return type(error).__name__
    if tried.stdout.strip() == bytes(WORKSPACE):
        return ""
    return tried.stderr.decode(errors="replace").strip() or f"exit status {tried.returncode}"
