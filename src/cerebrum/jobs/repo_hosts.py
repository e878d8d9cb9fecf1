"""The repositories that a token's job may name, which are fewer than an operator's."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from cerebrum.errors import ErrorCode, InputError

# Stricter than git's syntax, so that git cannot read another host or a local path from it.
_USER, _HOST, _PATH = r"\w[\w.-]*@", r"([A-Za-z0-9][A-Za-z0-9.-]*)", r"[\w~][\w.~%+/-]*"
_REMOTE = re.compile(
    # Only ssh may name a user: over HTTP it is often a key, which the job's history would store.
    rf"(?:https?://|git://|ssh://(?:{_USER})?){_HOST}(?::\d{{1,5}})?/{_PATH}"
    rf"|{_USER}{_HOST}:/?{_PATH}",
    re.ASCII,
)


def check_repo(repo: str, hosts: Sequence[str]) -> None:
    remote = _REMOTE.fullmatch(repo)
    if remote is None or ".." in repo:
        raise InputError(
            ErrorCode.REPO_NOT_ALLOWED,
            "`project.repo` must be a remote address with no credentials in it, such as "
            "https://example.com/team/app.git. A path on the server cannot be used.",
        )
    host = (remote[1] or remote[2]).lower()
    if not any(fnmatchcase(host, pattern.lower()) for pattern in hosts):
        message = f"The host {host} is not among the `repo_hosts` of the team controls."
        raise InputError(ErrorCode.REPO_NOT_ALLOWED, message)
