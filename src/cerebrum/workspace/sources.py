"""The sources of a workspace's first commit: a repository, a template, or nothing."""

import os
import re
from dataclasses import replace
from pathlib import Path

from cerebrum import settings
from cerebrum.util import secrets
from cerebrum.util.text import clip
from cerebrum.workspace import projects
from cerebrum.workspace.git import Git, GitError, TreeEntry
from cerebrum.workspace.history import GitHistory
from cerebrum.workspace.local_clones import LocalBranch
from cerebrum.workspace.remotes import Remote, has_commit

_FETCH = ("fetch", "--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head")
_START = "refs/start"
# Needed for authentication. Any other GIT_ variable could point git at the wrong repository.
_AUTH_PREFIXES = ("GIT_SSH", "GIT_SSL_", "GIT_CONFIG_", "GIT_PROXY_", "GIT_EXEC_PATH")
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


async def clone(
    history: GitHistory, repo: str, ref: str | None, remote: Remote | None = None
) -> str:
    """Fetch `ref` with its ancestors, and return its commit. The source is only read."""
    if projects.is_local(repo):
        repo = os.path.expanduser(repo)  # noqa: PTH111 (Path raises for an unknown user)
        if not os.path.exists(repo):  # noqa: PTH110 (and for a name that is too long)
            raise projects.invalid(f"There is no {repo} on the worker's machine. Check `repo`.")
    git = remote.signed_in(history.git) if remote else _with_user_credentials(history.git)
    try:
        commit = await _fetch(git, remote.url if remote else repo, ref)
    except GitError as error:
        # Git's own settings may have rewritten the address, and put a token in it.
        detail = re.sub(r"(?<=://)\S*@", "", secrets.redact(error.stderr))
        raise projects.invalid(
            f"Cannot clone {repo}. Check that it is the top folder or the URL of a git repository, "
            f"and that the worker can read it without a prompt. git said: {clip(detail, 600)}"
        ) from None
    if commit:
        return commit
    if ref:
        raise projects.invalid(f"{repo} has no branch, tag or commit '{ref}'. Check `ref`.")
    raise projects.invalid(f"{repo} has no commit on its current branch. Commit, or give `ref`.")


async def clone_branch(
    remote: Remote, branch: str, local: LocalBranch | None, history: GitHistory
) -> str:
    """Fetch a forge's branch. Raise InputError if the local branch has commits that it lacks."""
    commit = await _fetch(remote.signed_in(history.git), remote.url, f"refs/heads/{branch}")
    if commit is None:
        raise projects.invalid(f"{remote.url} has no branch '{branch}'. Check `ref`.")
    if local and local.commit and not await has_commit(history.git, local.commit):
        raise projects.invalid(
            f"The local branch '{branch}' has commits that are not pushed, and a pull request "
            f"would publish them. Push them first, or give {remote.url} as `repo`."
        )
    return commit


async def scaffold(history: GitHistory, name: str | None) -> str:
    """Create a first commit that holds a template's files, or no files."""
    entries, message = {}, "Start with no files"
    if name is not None:
        folder = projects.template_folder(name)
        message = f"Start from the {folder.name} template"
        for file in folder.rglob("*"):
            if file.is_file() and "__pycache__" not in file.relative_to(folder).parts:
                content = file.read_bytes()
                oid = await history.git.line("hash-object", "-w", "--stdin", stdin=content)
                entries[_restore_dotfile(file.relative_to(folder))] = TreeEntry("100644", oid)
    return await history.commit(await history.git.write_tree(entries), [], message)


def _restore_dotfile(path: Path) -> str:
    """Map `dot.gitignore` to `.gitignore`. Templates need this as packaging omits dotfiles."""
    return path.with_name(re.sub(r"^dot\.", ".", path.name)).as_posix()


async def _fetch(git: Git, repo: str, ref: str | None) -> str | None:
    start = _START
    try:
        await git.run(*_FETCH, "--", repo, f"+{ref or 'HEAD'}:{_START}")
    except GitError as error:
        if not re.search("couldn't find remote ref|not our ref|unadvertised", error.stderr):
            raise
        if not (ref and re.fullmatch("[0-9a-fA-F]{4,40}", ref)):
            return None
        # A short hash resolves only locally, and some servers refuse to fetch a commit by hash.
        await git.run(*_FETCH, "--", repo, "+refs/*:refs/source/*")
        start = ref
    output = await git.run("rev-parse", "--verify", "--quiet", f"{start}^{{commit}}", ok=(0, 1))
    return output.decode().strip() or None


def _with_user_credentials(git: Git) -> Git:
    """Return a git that uses the worker account's credential helpers, ssh agent and proxies."""
    env = {
        name: value
        for name, value in settings.environment().items()
        if not name.startswith("GIT_") or name.startswith(_AUTH_PREFIXES)
    }
    return replace(git, env=env | _UNATTENDED)
