"""A real Gitea on loopback, from conda-forge."""

import asyncio
import os
import subprocess
from contextlib import contextmanager

import httpx2
import rattler

from cerebrum.programs import conda
from cerebrum.util.locks import locked
from tests.support.compose import free_port
from tests.support.engine import unique
from tests.support.real_servers import TOOLS, serving

_PASSWORD = "a-test-password"
_CONFIG = """
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Error
"""


async def install_gitea():
    """Install it without its dependency git, which the tests need anyway."""
    prefix = TOOLS / "gitea"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with locked(TOOLS / "gitea.lock", lambda: None):
        if not (prefix / ".installed").exists():
            cache = conda.cache_dir()
            records = await rattler.solve(
                ["conda-forge"],
                ["gitea 1.25.*"],
                gateway=rattler.Gateway(cache_dir=cache / "repodata"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            own = [record for record in records if record.name.normalized == "gitea"]
            await rattler.install(own, prefix, cache_dir=cache / "packages", show_progress=False)
            (prefix / ".installed").touch()
    return prefix / "bin" / "gitea"


@contextmanager
def running_gitea(binary, folder, admin="ana"):
    port, config = free_port(), folder / "app.ini"
    config.write_text(_CONFIG.format(folder=folder, port=port))
    command, url = [binary, "--config", config], f"http://127.0.0.1:{port}"
    with serving([*command, "web"], f"{url}/api/healthz", HOME=folder):
        user = ["--username", admin, "--password", _PASSWORD, "--email", f"{admin}@example.com"]
        subprocess.run(
            [*command, "admin", "user", "create", *user, "--admin"],
            env=os.environ | {"HOME": str(folder)},
            check=True,
        )
        yield Gitea(url, admin)


class Gitea:
    """`bot` may push to the admin's repositories, and `mallory` may only read them."""

    kind = "gitea"

    def __init__(self, url, admin):
        self.url, self._admin = url, admin
        self._tokens = {admin: self.new_token(admin, "all")}
        for name in ("bot", "mallory"):
            user = {"username": name, "password": _PASSWORD, "email": f"{name}@example.com"}
            self.call("POST /admin/users", **user, must_change_password=False)
        self._tokens["mallory"] = self.new_token("mallory", "all")
        self.token = self.new_token("bot", "write:repository", "write:issue")

    def new_token(self, user, *scopes):
        reply = httpx2.post(
            f"{self.url}/api/v1/users/{user}/tokens",
            json={"name": unique(), "scopes": scopes},
            auth=(user, _PASSWORD),
            trust_env=False,
            timeout=60,
        )
        return reply.raise_for_status().json()["sha1"]

    def call(self, route, by=None, **fields):
        method, path = route.split()
        reply = httpx2.request(
            method,
            f"{self.url}/api/v1{path}",
            json=fields or None,
            headers={"Authorization": f"token {self._tokens[by or self._admin]}"},
            trust_env=False,
            timeout=60,
        )
        assert reply.is_success, f"{route}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def new_repository(self):
        """Return a private repository's address, and its path in the API."""
        made = self.call("POST /user/repos", name=unique("r"), private=True, auto_init=True)
        path = f"/repos/{made['full_name']}"
        self.call(f"PUT {path}/collaborators/bot", permission="write")
        self.call(f"PUT {path}/collaborators/mallory", permission="read")
        return made["clone_url"], path

    async def merge(self, path, number, **options):
        """Gitea refuses a merge until it has tested it, in the background."""
        for _ in range(100):
            try:
                return self.call(f"POST {path}/pulls/{number}/merge", Do="merge", **options)
            except AssertionError as error:
                if " 405 " not in str(error):
                    raise
                await asyncio.sleep(0.3)
        raise AssertionError("the pull request never became mergeable")
