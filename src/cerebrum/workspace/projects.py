"""Validation of a job's `project`. It imports little, so that a command can fail early."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError

if TYPE_CHECKING:
    from cerebrum.payloads.job import Project

PROTOCOLS = ("https", "http", "ssh", "git", "file")
BRANCH_PREFIX = "cerebrum/"

_TEMPLATES = {
    "python": ("py", "python3"),
    "web": ("webapp", "website", "vite", "typescript", "ts", "javascript", "js", "node"),
}
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_SSH = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*:(?![:-]).+")
_CREDENTIALS = re.compile(
    r"""(?: (?<=://)[^/:\[]*:(?!\d+/).*    # a password, in which people leave @ and / unescaped
          | (?<!ssh://)(?<=://)[^/]+       # a user alone, which outside ssh is often a token
          | ^[^/:@]+:[^/]*                 # user:password@host:path
        )(?=@)""",
    re.DOTALL | re.VERBOSE,
)
_BAD_REF = re.compile(r"^[-+/]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|[/.]$")


def check_project(project: "Project | None") -> None:
    if project is None:
        return
    for field in ("name", "repo", "ref", "scaffold"):
        value = getattr(project, field)
        if value is not None and not (value.strip() and value.isprintable()):
            raise invalid(f"`{field}` is empty or has control characters. Fix it or leave it out.")
    if len(project.name or "") > limits.MAX_NAME_CHARS:
        raise invalid(f"`name` is longer than {limits.MAX_NAME_CHARS} characters.")
    if project.repo and project.scaffold:
        raise invalid("`repo` and `scaffold` are two ways to begin. Give only one.")
    if project.ref and not project.repo:
        raise invalid("`ref` names a branch, tag or commit of `repo`. Give `repo` too.")
    if project.pull_request and not project.repo:
        raise invalid("A pull request needs a repository. Give `repo` (--repo) too.")
    if project.review_comments and not project.pull_request:
        raise invalid("`review_comments` are those of a pull request. Give `pull_request` too.")
    if project.ref and _BAD_REF.search(project.ref):
        raise invalid(f"`ref` must be a branch, a tag or a commit's hash, not '{project.ref}'.")
    if project.repo:
        _check_repo(project.repo)
    if project.scaffold:
        template_folder(project.scaffold)


def check_no_credentials(repo: str) -> None:
    """Reject a URL with credentials. Call it before starting a job: Temporal keeps the input."""
    if _CREDENTIALS.search(repo):
        raise invalid(
            f"`repo` holds a user name or a password ({_CREDENTIALS.sub('***', repo)}), which "
            "would be stored with the job. Take it out, and list its host under `forges` in "
            "tools.yaml, or give the worker's account a git credential helper or an ssh key."
        )


def is_local(repo: str) -> bool:
    return not (_URL.match(repo) or _SSH.match(repo) or "::" in repo.partition("/")[0])


def template_folder(name: str) -> Path:
    normalised = re.sub(r"[\s_.-]", "", name.lower())
    for known, aliases in _TEMPLATES.items():
        if normalised in (known, *aliases):
            return Path(__file__).with_name("templates") / known
    raise invalid(f"There is no scaffold '{name}'. Use {' or '.join(_TEMPLATES)}.")


def branch_for(job_id: str) -> str:
    """Return a job's branch. An id that git rejects is sanitised, and a hash keeps it unique."""
    legal = re.sub(r"[^A-Za-z0-9_.-]+|\.{2,}|\.(?=lock$)", "-", job_id)[:100].strip(".")
    if legal != job_id:
        digest = hashlib.sha256(job_id.encode(errors="replace")).hexdigest()[:8]
        legal = f"{legal.strip('-.')}-{digest}".lstrip("-")
    return BRANCH_PREFIX + legal


def invalid(message: str) -> InputError:
    return InputError(ErrorCode.INVALID_INPUT, f"project: {message}")


def _check_repo(repo: str) -> None:
    check_no_credentials(repo)
    if url := _URL.match(repo):
        is_valid = url[1] in PROTOCOLS and url[2][:1] not in ("", "-")
    else:
        is_valid = bool(_SSH.match(repo)) or repo.startswith(("/", "~"))
    if not is_valid:
        raise invalid(
            f"`repo` must be an absolute path on the worker's machine, user@host:path, or a URL "
            f"({', '.join(PROTOCOLS)}), not '{repo}'."
        )
