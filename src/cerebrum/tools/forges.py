"""A forge in tools.yaml: a GitHub, GitLab or Gitea server that jobs may clone from and push to."""

import re
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

from pydantic import field_validator

from cerebrum.settings import Environment
from cerebrum.spec.scenario import StrictModel
from cerebrum.util.env_references import REFERENCE

ForgeKind = Literal["github", "gitlab", "gitea", "forgejo"]

_BASE_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w.~-]+)*/?", re.ASCII)


class Forge(StrictModel):
    kind: ForgeKind
    """`github` (Enterprise too), `gitlab`, `gitea` or `forgejo`."""
    url: str
    """The server's address, such as `https://github.com`."""
    token_env: str | None = None
    """The variable that holds the token. Default: the kind's, such as `GITHUB_TOKEN`."""
    api_url: str | None = None
    """The API's address, if it is not where that kind of server has it."""
    repositories: list[str] = ["*"]
    """Globs for the only repositories that the token is used for, such as `acme/*`."""
    tenants: list[str] = ["*"]
    """Globs for the only tenants whose jobs may use the token."""

    @field_validator("url", "api_url")
    @classmethod
    def _is_base_url(cls, url: str | None) -> str | None:
        if url is not None and not (_BASE_URL.fullmatch(url) and urlsplit(url).port != 0):
            raise ValueError("give an address such as https://git.example.com, with no user in it")
        return url and url.rstrip("/")

    @field_validator("token_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        # Some tokens are valid names too, but none is all in upper case.
        if name is not None and not (REFERENCE.fullmatch(f"${{{name}}}") and name.isupper()):
            raise ValueError("give a variable's name in upper case, such as GITHUB_TOKEN")
        return name

    @property
    def token_variable(self) -> str:
        return self.token_env or f"{self.kind.upper()}_TOKEN"

    @property
    def variables(self) -> set[str]:
        return {self.token_variable}

    def token(self, env: Environment) -> str:
        return env.get(self.token_variable, "").strip()

    def secret_values(self, env: Environment) -> set[str]:
        return {self.token(env)}

    def allows(self, tenant: str, path: str) -> bool:
        return any(fnmatchcase(tenant, glob) for glob in self.tenants) and any(
            fnmatchcase(path.lower(), glob.lower()) for glob in self.repositories
        )
