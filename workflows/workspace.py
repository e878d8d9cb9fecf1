"""A job's workspace: opening it, running steps on it, and joining the work of parallel children."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from cerebrum.errors import CerebrumError
from cerebrum.payloads import steps, work_steps
from cerebrum.payloads.state import ChildResult
from cerebrum.workflows.approval import confirm
from cerebrum.workflows.context import Job, Place

_Request = TypeVar("_Request", bound=steps.FilesRequest)


async def open_workspace(job: Job, place: Place) -> None:
    """A sub-job works on its parent's, unless it has a project of its own."""
    project = job.state.project
    if project or (job.planned.needs_workspace and not place.files.workspace):
        request = work_steps.OpenWorkspaceRequest(job=job.ref, path=place.path, project=project)
        opened = await job.run(work_steps.OPEN_WORKSPACE, request, place, "open")
        place.files.workspace = opened.require().workspace


async def run_on_files(
    job: Job, step: steps.Step[_Request, steps.Result], request: _Request, place: Place, doing: str
) -> steps.Result:
    """Only the worker knows if it has a sandbox, so leave to do without is sought once it says."""
    request.workspace = place.files.workspace
    while True:
        allowed = job.state.may_run_unsandboxed or job.plan.without_sandbox == "allow"
        request.may_run_unsandboxed, request.events = allowed, None
        try:
            return await job.run(step, request, place, doing)
        except CerebrumError as error:
            if error.code != work_steps.NO_SANDBOX or allowed:
                raise
            await _get_leave(job, place, error.message)


async def _get_leave(job: Job, place: Place, why: str) -> None:
    lacking = f"There is no sandbox on this worker: {why.rstrip('.')}."
    if job.plan.without_sandbox == "deny":
        message = f"{lacking} The team controls let no project code run without one."
        raise CerebrumError(work_steps.NO_SANDBOX, message)
    async with job.asking_for_leave:
        if not job.state.may_run_unsandboxed:
            question = (
                f"{lacking} Level '{place.label}' is about to run the project's code, which could "
                "then read the worker's files and use the network. Allow that for this job?"
            )
            await confirm(job, "confirm_no_sandbox", question)
            job.state.may_run_unsandboxed = True


async def join_files(job: Job, place: Place, children: Sequence[ChildResult]) -> None:
    base = place.files.workspace
    changed = [(child, child.files) for child in children if child.files]
    if base is None or not changed:
        return
    sides = [(child.label, files.workspace) for child, files in changed if files.workspace]
    request = work_steps.MergeRequest(job=job.ref, base=base, children=sides)
    merged = await job.run(work_steps.MERGE_WORKSPACES, request, place, "merge its files")
    place.files.take(merged.workspace, (author for _, files in changed for author in files.authors))
