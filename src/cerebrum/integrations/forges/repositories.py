"""Finding the configured forge that has a repository, and so may be sent its token."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from cerebrum import settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.job import Project
from cerebrum.settings import Environment
from cerebrum.tools.config import TOOLS_FILE, load_forges
from cerebrum.tools.forges import Forge
from cerebrum.util import secrets
from cerebrum.workspace import projects
from cerebrum.workspace.remotes import Remote

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SEGMENT = r"(?!\.+(?:/|$))[\w.-]+"
_PATH = re.compile(rf"{_SEGMENT}(?:/{_SEGMENT})+", re.ASCII)


@dataclass(frozen=True)
class ForgeRepository:
    forge: Forge
    path: str
    """Such as `acme/shop`. On GitLab it may have more parts."""
    token: str = field(repr=False)

    @property
    def url(self) -> str:
        return f"{self.forge.url}/{self.path}"

    @property
    def remote(self) -> Remote:
        user = "x-access-token" if self.forge.kind == "github" else "oauth2"
        login = base64.b64encode(f"{user}:{self.token}".encode()).decode()
        return Remote(f"{self.url}.git", f"Basic {login}")


class _Address(NamedTuple):
    scheme: str
    host: str
    port: int | None
    path: str

    @property
    def is_http(self) -> bool:
        return self.scheme in _DEFAULT_PORTS

    @property
    def server_url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        if not self.is_http:
            return f"https://{host}"
        port = "" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}"


def find_repository(repo: str, tenant: str, env: Environment) -> ForgeRepository:
    """Return a remote repository with its token. Raise InputError if the tenant has none for it."""
    address = _parse(repo)
    paths = [(forge, _path_on(forge, address)) for forge in load_forges(env).values()]
    hosts = [(forge, path) for forge, path in paths if path is not None]
    if not hosts:
        raise InputError(ErrorCode.INVALID_CONFIG, _how_to_configure(address, env))
    allowed = [(forge, path) for forge, path in hosts if forge.allows(tenant, path)]
    forge, path = (allowed or hosts)[0]
    if not _PATH.fullmatch(path) or (forge.kind != "gitlab" and path.count("/") > 1):
        raise projects.invalid(f"`repo` must name a repository, as {forge.url}/team/app.git does.")
    if not allowed:
        raise InputError(
            ErrorCode.REPO_NOT_ALLOWED,
            f"The tenant '{tenant}' may not use the token of {forge.url} for {path}. "
            f"See that forge's `tenants` and `repositories` in {TOOLS_FILE}.",
        )
    secrets.register(token := forge.token(env))
    if not re.fullmatch("[!-~]+", token):
        problem = "holds a character that no token has" if token else "is not set"
        raise InputError(
            ErrorCode.INVALID_CONFIG,
            f"A pull request on {forge.url} needs a token that may push, and "
            f"{forge.token_variable} {problem}. Run: export {forge.token_variable}=...",
        )
    return ForgeRepository(forge, path, token)


def check_configured(project: Project, tenant: str, env: Environment) -> None:
    """Raise what the configuration alone shows. Only the worker can read a local clone's origin."""
    if project.repo and not projects.is_local(project.repo):
        find_repository(project.repo, tenant, env)


def remote_for_clone(project: Project | None, tenant: str, env: Environment) -> Remote | None:
    """Return the way to clone an http(s) URL with a forge's token, if the tenant has one."""
    if project and project.repo and project.repo.startswith(("http://", "https://")):
        with suppress(InputError):
            return find_repository(project.repo, tenant, env).remote
    return None


def _parse(repo: str) -> _Address:
    url = repo if "://" in repo else "ssh://" + repo.replace(":", "/", 1)
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in ("ssh", *_DEFAULT_PORTS):
            port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
            return _Address(parts.scheme, parts.hostname, port, parts.path.strip("/"))
    raise projects.invalid("A pull request needs the https or ssh address of a forge as `repo`.")


def _path_on(forge: Forge, address: _Address) -> str | None:
    """Return the repository's path, if this forge has the address. Over ssh, the host decides."""
    server, path = _parse(forge.url), address.path.removesuffix(".git")
    if not address.is_http:
        return path if address.host == server.host else None
    prefix = server.path and f"{server.path}/"
    is_same = address.server_url == server.server_url and path.startswith(prefix)
    return path.removeprefix(prefix) if is_same else None


def _how_to_configure(address: _Address, env: Environment) -> str:
    kind = next((kind for kind in ("github", "gitlab") if kind in address.host), "gitea")
    folder = settings.config_dir(env)
    where = (
        f"Copy the folder {folder}, point CEREBRUM_CONFIG_DIR at the copy, and add this to its "
        if folder == settings.bundled_dir("config")
        else f"Add this to {folder}/"
    )
    return (
        f"{address.server_url} is not one of the team's forges, so no token is sent to it. "
        f"{where}{TOOLS_FILE}, and export the token:\n\n"
        "forges:\n"
        f"  {kind}:\n"
        f"    kind: {kind}  # github, gitlab, gitea or forgejo\n"
        f"    url: {address.server_url}\n"
        f"    token_env: {kind.upper()}_TOKEN\n"
    )
