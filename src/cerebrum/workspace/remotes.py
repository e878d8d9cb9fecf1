"""A repository on a forge, which git reaches with the team's token."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from cerebrum import settings
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.workspace import Workspace
from cerebrum.util.urls import is_loopback
from cerebrum.workspace.git import Git, GitError

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_TRANSIENT = re.compile(
    "Failed to connect|Could not resolve|Empty reply|timed out|too slow|reset by peer|early EOF"
    "|unexpected disconnect|hung up|(?:Recv|Send) failure|transfer closed|did not finish"
    r"|(?:error:|HTTP) (?:408|429|5\d\d)|but expected|already exists|Internal Server Error",
    re.IGNORECASE,
)
_PERMANENT = re.compile(r"(?:error:|HTTP) 4(?!08|29)\d\d|hook declined")


def is_transient(error: GitError) -> bool:
    """Whether git failed because the server or the network was down."""
    return bool(_TRANSIENT.search(error.stderr)) and not _PERMANENT.search(error.stderr)


@dataclass(frozen=True)
class Remote:
    url: str
    authorization: str = field(repr=False)
    """The value of the Authorization header."""

    def signed_in(self, git: Git) -> Git:
        """Return a git that sends the token to this URL only, and has it only in its environment.

        It reads no account's configuration, whose rewrites or helpers could get the token.
        """
        config = {
            f"http.{self.url}.extraHeader": f"Authorization: {self.authorization}",
            "http.followRedirects": "false",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "120",
            "fetch.recurseSubmodules": "false",
            # Otherwise the whole history is sent, once the server's branches have moved on.
            "push.negotiate": "true",
        }
        env = {"GIT_CONFIG_COUNT": str(len(config)), "GIT_TERMINAL_PROMPT": "0"}
        for number, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return git.with_env(GIT_ALLOW_PROTOCOL="http:https", **env, **self._network_variables())

    async def heads(self, *branches: str) -> dict[str, str]:
        """Return the commit of each of these branches that exists, or of all if none is named."""
        refs = [f"refs/heads/{branch}" for branch in branches]
        with tempfile.TemporaryDirectory() as nowhere:
            git = self.signed_in(Git(Path(nowhere)))
            listed = await git.line("ls-remote", "--heads", self.url, *refs)
        rows = (row.split("\trefs/heads/", 1) for row in listed.splitlines())
        return {name: commit for commit, name in rows if name in branches or not branches}

    async def push(self, git: Git, workspace: Workspace) -> None:
        """Move the workspace's branch forward to its commit, unless it has that commit already."""
        git, branch, commit = self.signed_in(git), workspace.branch, workspace.commit
        head = (await self.heads(branch)).get(branch)
        if head and not await has_commit(git, head):
            await git.run("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", self.url, head)
        if head and await _is_ancestor(git, commit, head):
            return
        # A branch that was rewound would take the push, and get back what a person had removed.
        if head and not (
            await _is_ancestor(git, workspace.base, head) and await _is_ancestor(git, head, commit)
        ):
            raise CerebrumError(
                ErrorCode.PULL_REQUEST_REFUSED,
                f"Someone has changed the branch {branch} since the job began, and a push is never "
                f"forced. To build on their work, run a new job with --ref {branch}.",
            )
        await git.run("push", "--quiet", self.url, f"{commit}:refs/heads/{branch}")

    def _network_variables(self) -> dict[str, str]:
        """Return the proxies and the certificates that the API's client uses too."""
        env = settings.environment()
        found = {
            "GIT_SSL_CAINFO": env.get("GIT_SSL_CAINFO") or env.get("SSL_CERT_FILE"),
            "GIT_SSL_CAPATH": env.get("GIT_SSL_CAPATH") or env.get("SSL_CERT_DIR"),
            "GIT_EXEC_PATH": env.get("GIT_EXEC_PATH"),
        }
        if not is_loopback(self.url):
            found |= {name: env.get(name) or env.get(name.upper()) for name in _PROXY_VARIABLES}
        return {name: value for name, value in found.items() if value}


async def has_commit(git: Git, commit: str) -> bool:
    name = f"{commit}^{{commit}}"
    return bool(await git.run("rev-parse", "--verify", "--quiet", name, ok=(0, 1)))


async def _is_ancestor(git: Git, older: str, newer: str) -> bool:
    return not await git.run("rev-list", "--max-count=1", older, f"^{newer}")
