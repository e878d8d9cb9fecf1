"""The embedded PostgreSQL. It refuses to run as root, so root runs it as another user."""

import hashlib
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.programs.conda import PROGRAMS
from cerebrum.stack.endpoints import LOOPBACK
from cerebrum.stack.home import Home
from cerebrum.stack.services import LaunchSpec, StackService, server_env

# Through this link a process reaches its own folder without passing through the parents,
# which root's Postgres may not enter. Linux has it; macOS does not.
_OWN_FOLDER = Path("/proc/self/cwd")
# Uids that neither distributions nor systemd assign, and that rootless containers still map.
_CANDIDATE_UIDS = range(60_900, 61_000)
_INITDB_OPTIONS = (
    "--username=cerebrum",
    "--pwprompt",
    "--auth=scram-sha-256",
    "--encoding=UTF8",
    "--locale=C",
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
    "--no-instructions",
)


class PostgresService(StackService):
    name = "postgres"

    @property
    def _data(self) -> Path:
        return self.home.path / "postgres" / "data"

    def prepare(self) -> LaunchSpec:
        kill_stray_backends(self.home)
        uid = _unused_uid() if os.geteuid() == 0 else None
        self._make_folder(as_root=uid is not None)
        if not self._data.exists():
            self._initialise(as_root=uid is not None)
        if uid is not None and self._data.stat().st_uid != uid:
            _chown_tree(self._data, uid)
        # The old server has exited, but another process may have reused its pid.
        (self._data / "postmaster.pid").unlink(missing_ok=True)
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "cluster_name": _cluster_name(self.home),
            "max_connections": 200,
            # Four fewer idle processes. Reads are small, and nothing subscribes to another server.
            "io_method": "sync",
            "max_logical_replication_workers": 0,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [str(PROGRAMS[self.name].binary), "-D", _path_for_user(uid, self._data), *options]
        return LaunchSpec(command, self._data, uid=uid)

    def is_ready(self, pid: int) -> bool:
        lines = (self._data / "postmaster.pid").read_bytes().splitlines()
        return len(lines) > 7 and lines[0] == b"%d" % pid and lines[7].strip() == b"ready"

    def _make_folder(self, *, as_root: bool) -> None:
        folder = self._data.parent
        if as_root and not _OWN_FOLDER.exists() and not folder.exists():
            shared = platformdirs.site_data_path("cerebrum")
            shared.mkdir(parents=True, exist_ok=True)
            outside = Path(tempfile.mkdtemp(prefix="postgres-", dir=shared))
            for path in (shared, outside):
                path.chmod(0o711)
            folder.symlink_to(outside)
        self.home.folder(folder.name)

    def _initialise(self, *, as_root: bool) -> None:
        """Run initdb in a temporary folder, so that a partial cluster is never started."""
        # Unlike the server, initdb requires a user with a name.
        uid = pwd.getpwnam("nobody").pw_uid if as_root else None
        for abandoned in self._data.parent.glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=self._data.parent))
        if uid is not None:
            _chown_tree(draft, uid)
        initdb = PROGRAMS[self.name].binary.with_name("initdb")
        result = subprocess.run(
            [initdb, "-D", _path_for_user(uid, draft), *_INITDB_OPTIONS],
            input=f"{self.endpoints.postgres_password}\n" * 2,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=draft,
            env=server_env(),
            user=uid,
            group=uid,
            extra_groups=None if uid is None else [],
            start_new_session=True,  # with no terminal, the password prompt reads stdin
        )
        if result.returncode:
            raise CerebrumError(ErrorCode.STACK_FAILED, f"initdb failed: {result.stderr.strip()}")
        draft.rename(self._data)


def kill_stray_backends(home: Home) -> None:
    """Kill backends that outlived their postmaster: their shared memory blocks the next one."""
    title = f"postgres: {_cluster_name(home)}:"
    owner = _unused_uid() if os.geteuid() == 0 else os.geteuid()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real == owner and " ".join(process.cmdline()).startswith(title):
                process.kill()


def _cluster_name(home: Home) -> str:
    return f"cerebrum-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:16]}"


def _unused_uid() -> int:
    """Return a uid with no account, so that no other process can read Postgres's data."""
    taken = {account.pw_uid for account in pwd.getpwall()}
    return next(uid for uid in _CANDIDATE_UIDS if uid not in taken)


def _path_for_user(uid: int | None, working_folder: Path) -> str:
    return str(
        _OWN_FOLDER if uid is not None and _OWN_FOLDER.exists() else working_folder.resolve()
    )


def _chown_tree(folder: Path, uid: int) -> None:
    """Change a tree's owner. The top folder is last, so its owner shows that all is done."""
    try:
        for path in (*folder.rglob("*"), folder):
            os.chown(path, uid, uid, follow_symlinks=False)
    except OSError as error:
        raise CerebrumError(
            ErrorCode.STACK_FAILED,
            f"Postgres cannot run as root, and {folder} cannot be given to another user "
            f"({error.strerror}). Run as an ordinary user, or set DATABASE_URL.",
        ) from None
