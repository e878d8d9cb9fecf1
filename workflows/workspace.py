"""A job's workspace: opening it, running activities in it, and merging children's changes."""

from collections.abc import Sequence
from typing import TypeVar

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import core, effects
from cerebrum.payloads.state.job import ChildResult
from cerebrum.workflows.context import Job, LevelContext, Res
from cerebrum.workflows.gates.approval import confirm
from cerebrum.workflows.pull_request import prepare_pull_request

_Req = TypeVar("_Req", bound=core.FilesRequest)


async def open_workspace(job: Job, ctx: LevelContext) -> None:
    """Open the job's workspace. A sub-job uses its parent's, unless it has its own project."""
    project = job.state.project
    if project and project.pull_request:
        await prepare_pull_request(job, ctx)
    if project or (job.planned.needs_workspace and not ctx.files.workspace):
        request = effects.OpenWorkspaceRequest(job=job.ref, path=ctx.path, project=project)
        opened = await job.run(effects.OPEN_WORKSPACE, request, ctx, "open")
        ctx.files.workspace = opened.require().workspace


async def run_in_workspace(
    job: Job, activity: core.ActivityDef[_Req, Res], request: _Req, ctx: LevelContext, action: str
) -> Res:
    """Run the activity. If the worker has no sandbox, ask an admin and run it again."""
    request.workspace = ctx.files.workspace
    while True:
        allowed = job.state.may_run_unsandboxed or job.plan.without_sandbox == "allow"
        request.may_run_unsandboxed, request.events = allowed, None
        try:
            return await job.run(activity, request, ctx, action)
        except CerebrumError as error:
            if error.code != ErrorCode.NO_SANDBOX or allowed:
                raise
            await _ask_to_run_unsandboxed(job, ctx, error.message)


async def _ask_to_run_unsandboxed(job: Job, ctx: LevelContext, why: str) -> None:
    problem = f"There is no sandbox on this worker: {why.rstrip('.')}."
    if job.plan.without_sandbox == "deny":
        message = f"{problem} The team controls let no project code run without one."
        raise CerebrumError(ErrorCode.NO_SANDBOX, message)
    async with job.sandbox_lock:
        if not job.state.may_run_unsandboxed:
            question = (
                f"{problem} Level '{ctx.label}' is about to run the project's code, which could "
                "then read the worker's files and use the network. Allow that for this job?"
            )
            await confirm(job, "confirm_no_sandbox", question)
            job.state.may_run_unsandboxed = True


async def join_files(job: Job, ctx: LevelContext, children: Sequence[ChildResult]) -> None:
    base = ctx.files.workspace
    in_order = sorted(children, key=lambda child: child.dependencies)
    changed = [(child, child.files) for child in in_order if child.files]
    if base is None or not changed:
        return
    sides = [(child.label, files.workspace) for child, files in changed if files.workspace]
    starts = {child.label: child.start for child, _ in changed if child.start}
    request = effects.MergeRequest(job=job.ref, base=base, children=sides, starts=starts)
    merged = await job.run(effects.MERGE_WORKSPACES, request, ctx, "merge its files")
    authors = (author for _, files in changed for author in files.authors)
    ctx.files.advance(merged.workspace, authors)
