"""`cerebrum export`, and the options that give a job a project."""

from __future__ import annotations

import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.connect import TEXT, with_client
from cerebrum.errors import InputError
from cerebrum.workspace import projects

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.payloads.workspace import Workspace
    from cerebrum.stack.control import Stack


@click.command()
@click.argument("job", type=TEXT)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@output.json_option
def export(job: str, folder: Path, as_json: bool) -> None:
    """Write a job's workspace to a new or empty folder, as a git repository."""
    from cerebrum.workspace.exporting import check_target
    from cerebrum.workspace.workspaces import Workspaces

    target = Path(os.path.realpath(folder))
    check_target(target)

    async def work(client: Client, stack: Stack) -> Workspace:
        if (workspace := await client.workspace(job)) is None:
            message = f"Job '{job}' has no workspace: it has not worked on any files."
            raise InputError("invalid_input", message)
        disk = settings.home_dir(stack.env) / "workspaces"
        await Workspaces(client.database, disk).export(workspace, target)
        return workspace

    workspace = with_client(work)
    branch = workspace.branch
    if as_json:
        where = workspace.model_dump(include={"branch", "base", "commit"})
        output.emit({"job_id": job, "path": str(target), **where})
    else:
        output.say(f"Wrote {branch} to {target}. To bring it into your own checkout, run there:")
        output.say(f"  git fetch {shlex.quote(str(target))} {branch}:{branch}")


def project_fields(
    repo: str | None = None,
    ref: str | None = None,
    project: str | None = None,
    scaffold: str | None = None,
    deploy: bool = False,
) -> dict[str, Any] | None:
    """A job's `project`, from a command's options."""
    projects.refuse_credentials(repo or "")
    if repo and not repo.startswith("-") and projects.is_local(repo):
        repo = _local(repo, warn=ref is None)
    fields = {"name": project, "repo": repo, "ref": ref, "scaffold": scaffold}
    given = {name: value for name, value in fields.items() if value is not None}
    return (given | {"deploy": True}) if deploy else (given or None)


def _local(repo: str, warn: bool) -> str:
    path = os.path.realpath(os.path.expanduser(repo))  # noqa: PTH111 (Path raises for an unknown user)
    # A worker on another machine may have a folder that this one lacks.
    if not os.path.exists(path) and not os.environ.get("TEMPORAL_ADDRESS"):  # noqa: PTH110
        raise projects.invalid(f"There is no {repo}. Check --repo.")
    if warn and _has_uncommitted_changes(path):
        output.note(
            f"warning: {path} has uncommitted changes. The job will not see them.", "yellow"
        )
    return path


def _has_uncommitted_changes(path: str) -> bool:
    """`git status` would refresh the index and run the checkout's monitor and filters."""

    def git(*args: str) -> list[str]:
        command = ["git", "-C", path, "--no-optional-locks", "-c", "core.fsmonitor=false", *args]
        done = subprocess.run(command, capture_output=True, timeout=10, check=False)
        return os.fsdecode(done.stdout).splitlines()

    with suppress(OSError, subprocess.TimeoutExpired):
        filters = git("config", "--name-only", "--get-regexp", r"^filter\.")
        off = [word for name in filters for word in ("-c", f"{name}=")]
        return bool(git(*off, "status", "--porcelain", "--ignore-submodules"))
    return False
