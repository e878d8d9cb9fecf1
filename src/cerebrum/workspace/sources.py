"""Where a workspace's first commit comes from: a repository, a template, or nothing."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from cerebrum import secrets, settings
from cerebrum.text import clip
from cerebrum.workspace import projects
from cerebrum.workspace.git import Entry, Git, GitError
from cerebrum.workspace.history import History

_FETCH = ("fetch", "--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head")
_START = "refs/start"
# What signing in takes. Any other GIT_ variable could point git at the wrong repository.
_FOR_SIGNING_IN = ("GIT_SSH", "GIT_SSL_", "GIT_CONFIG_", "GIT_PROXY_", "GIT_EXEC_PATH")
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ALLOW_PROTOCOL": ":".join(projects.PROTOCOLS),
    # A partial clone would otherwise fetch into the user's checkout, by its own configuration.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
}


async def clone(history: History, repo: str, ref: str | None) -> str:
    """The commit at `ref`, with its ancestors. The source is only read."""
    if projects.is_local(repo):
        repo = os.path.expanduser(repo)  # noqa: PTH111 (Path raises for an unknown user)
        if not os.path.exists(repo):  # noqa: PTH110 (and for a name that is too long)
            raise projects.invalid(f"There is no {repo} on the worker's machine. Check `repo`.")
    try:
        commit = await _fetch(_as_user(history.git), repo, ref)
    except GitError as error:
        # Git's own settings may have rewritten the address, and put a token in it.
        said = re.sub(r"(?<=://)\S*@", "", secrets.redact(error.said))
        raise projects.invalid(
            f"Cannot clone {repo}. Check that it is the top folder or the URL of a git repository, "
            f"and that the worker can read it without a prompt. git said: {clip(said, 600)}"
        ) from None
    if commit is None and ref is None:
        raise projects.invalid(
            f"{repo} has no commit on its current branch. Commit, or give `ref`."
        )
    if commit is None:
        raise projects.invalid(f"{repo} has no branch, tag or commit '{ref}'. Check `ref`.")
    return commit


async def scaffold(history: History, name: str | None) -> str:
    """A first commit that holds a template, or nothing."""
    entries, message = {}, "Start with no files"
    if name is not None:
        folder = projects.template(name)
        message = f"Start from the {folder.name} template"
        for file in folder.rglob("*"):
            if file.is_file() and "__pycache__" not in file.relative_to(folder).parts:
                oid = await history.git.line(
                    "hash-object", "-w", "--stdin", stdin=file.read_bytes()
                )
                entries[_as_scaffolded(file.relative_to(folder))] = Entry("100644", oid)
    return await history.commit(await history.tree(entries), [], message)


def _as_scaffolded(path: Path) -> str:
    """Packaging leaves dotfiles out, so a template spells `.gitignore` as `dot.gitignore`."""
    return path.with_name(re.sub(r"^dot\.", ".", path.name)).as_posix()


async def _fetch(git: Git, repo: str, ref: str | None) -> str | None:
    start = _START
    try:
        await git.run(*_FETCH, "--", repo, f"+{ref or 'HEAD'}:{_START}")
    except GitError as error:
        if not re.search("couldn't find remote ref|not our ref|unadvertised", error.said):
            raise
        if not (ref and re.fullmatch("[0-9a-fA-F]{4,40}", ref)):
            return None
        # A short hash can only be looked up here, and some servers hand out no commit by name.
        await git.run(*_FETCH, "--", repo, "+refs/*:refs/source/*")
        start = ref
    found = await git.run("rev-parse", "--verify", "--quiet", f"{start}^{{commit}}", ok=(0, 1))
    return found.decode().strip() or None


def _as_user(git: Git) -> Git:
    """With the credential helpers, ssh agent and proxies of the account that runs the worker."""
    env = {
        name: value
        for name, value in settings.environment().items()
        if not name.startswith("GIT_") or name.startswith(_FOR_SIGNING_IN)
    }
    return replace(git, env=env | _UNATTENDED)
