"""Reading where a local clone came from, without running anything that it configures."""

import os
from dataclasses import dataclass
from pathlib import Path

from cerebrum.workspace import projects
from cerebrum.workspace.git import Git, GitError


@dataclass(frozen=True)
class LocalBranch:
    origin: str
    """The address of the remote `origin`. It may hold a password, so never show it."""
    name: str
    commit: str | None
    """None if only the remote has the branch."""


async def read_branch(repo: str, name: str | None) -> LocalBranch:
    """Return the clone's branch of that name, such as `x` or `origin/x`, or its current one."""
    folder = Path(os.path.expanduser(repo))  # noqa: PTH111 (Path raises for an unknown user)
    has_tree = os.path.exists(folder / ".git")  # noqa: PTH110 (never raises)
    git = Git(folder / ".git").with_env(GIT_WORK_TREE=folder) if has_tree else Git(folder)

    async def read(*args: str) -> str:
        return os.fsdecode(await git.run(*args, ok=(0, 1))).strip()

    try:
        current = await read("symbolic-ref", "--quiet", "HEAD")
        origin = await read("config", "--get", "remote.origin.url")
        name = name or current.removeprefix("refs/heads/")
        commit = await read("rev-parse", "--verify", "--quiet", f"refs/heads/{name}")
        if not commit:
            name = name.removeprefix("refs/remotes/").removeprefix("origin/")
    except (GitError, OSError):
        message = f"{repo} is not the top folder of a git repository on the worker's machine."
        raise projects.invalid(message) from None
    if not origin or projects.is_local(origin):
        raise projects.invalid(
            f"A pull request needs a forge, and {repo} has none as its remote `origin`. "
            "Add that remote, or give the repository's URL as `repo`."
        )
    if not name:
        raise projects.invalid(f"{repo} is on no branch. Name the pull request's base as `ref`.")
    return LocalBranch(origin, name, commit or None)
