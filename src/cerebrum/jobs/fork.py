"""Forks: starting one, and deciding which of the original job's levels it can reuse."""

import asyncio
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import JobClient
from cerebrum.jobs.loader import load_bundle, load_bundle_file
from cerebrum.jobs.planning import validate_input
from cerebrum.jobs.tenants import bundle_for_tenant
from cerebrum.payloads.job import BudgetLimits, Fork, JobInput
from cerebrum.payloads.state.levels import StageRecord
from cerebrum.payloads.value import Value
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle, level_digests
from cerebrum.spec.conditions.evaluator import checks_rejection
from cerebrum.spec.library import Library
from cerebrum.spec.problems import InvalidFile, quoted, suggest
from cerebrum.spec.scenario import END, FAIL, Scenario, walk
from cerebrum.store.blobs import BlobStore
from cerebrum.store.jobs.lineage import SourceJob, load_source_job

_FILE_HINT = "Name today's file with `fork --scenario FILE`, or `retry --scenario-file FILE`."


@dataclass(frozen=True)
class ForkOptions:
    fork: Fork
    scenarios_dir: Path | None
    file: Path | None = None
    """The scenario's current file, if it has moved since the job ran."""
    budget: BudgetLimits | None = None
    started_by: str | None = None


async def start_fork(client: JobClient, job_id: str, options: ForkOptions) -> str:
    """Check and start the fork, and return its scenario's id."""
    source = await load_source_job(client.database, options.fork.job_id)
    if source.in_experiment:
        raise _refused("An experiment and its jobs cannot be forked: a fork's effects are real.")
    if source.job.parent_id:
        raise _refused(f"'{source.job.job_id}' is a sub-job. Fork '{source.job.root_id}'.")
    if source.job.scenario_id == BRAIN:
        raise _refused("The Brain chooses its steps as it goes, so it has no level to fork from.")
    if not source.input:
        raise _refused(f"'{source.job.job_id}' never began, so there is nothing to reuse.")
    job_input = await stored_input(client, source, options.budget)
    bundle, is_file = await asyncio.to_thread(
        load_current_bundle, source, options.scenarios_dir, options.file
    )
    fork, pinned = options.fork, bundle if is_file else None
    reusable_stages(
        source, fork.level, await bundle_for_tenant(client.database, bundle, job_input.tenant)
    )
    await client.start(
        job_id, bundle.root, job_input, pinned, fork=fork, started_by=options.started_by
    )
    return bundle.root


def reusable_stages(source: SourceJob, level_id: str, bundle: Bundle) -> list[StageRecord]:
    """Return the stages that ran before the job first reached the level. Raise if any changed."""
    scenario, digests = bundle.scenarios[bundle.root].scenario, level_digests(bundle, bundle.root)
    if bundle.root != source.job.scenario_id:
        raise _refused(f"The job ran '{source.job.scenario_id}', and this is '{bundle.root}'.")
    _require_top_level(scenario, level_id)
    stages = _stages_before(source, level_id, scenario)
    ran = list(dict.fromkeys(stage.record.id for stage in stages))
    stale = {s.record.id for s in stages if digests.get(s.record.id) != s.digest}
    if changed := [name for name in ran if name in stale]:
        what = ", ".join(f"'{name}'" + " (removed)" * (name not in digests) for name in changed)
        where = "the first of them" if changed[0] in digests else "a level before them"
        advice = f"Fork from {where}, or undo the change."
        raise _refused(f"These levels have changed since the job ran them: {what}. {advice}")
    before = None
    for stage in stages:
        _require_next(scenario, before, stage.record.id)
        before = stage
    _require_next(scenario, before, level_id)
    return stages


def _stages_before(source: SourceJob, level_id: str, scenario: Scenario) -> list[StageRecord]:
    """Return the stages before the level. One that never ran joins at the last point it can."""
    if level_id in source.reached:
        return list(takewhile(lambda stage: stage.record.id != level_id, source.stages))
    known = {level.id for level in scenario.levels}
    for count, last in reversed([*enumerate([None, *source.stages])]):
        if (last is None or last.record.id in known) and level_id in _next_levels(scenario, last):
            return source.stages[:count]
    return source.stages


def _require_next(scenario: Scenario, before: StageRecord | None, level_id: str) -> None:
    following = _next_levels(scenario, before)
    if level_id in following:
        return
    if others := " or ".join(f"'{name}'" for name in following if name not in (END, FAIL)):
        after = f"After '{before.record.id}'" if before else "At the start"
        raise _refused(f"{after} comes {others}, which the job did not finish. Fork from there.")
    assert before is not None
    why = "was rejected" if before.record.outcome.reason == "rejected" else "ends the job"
    raise _refused(
        f"'{before.record.id}' {why}, so '{level_id}' cannot follow. Fork from it, or earlier."
    )


def _require_top_level(scenario: Scenario, level_id: str) -> None:
    for top in scenario.levels:
        if top.id == level_id:
            return
        if any(level.id == level_id for level in walk([top])):
            raise _refused(f"'{level_id}' is a child of '{top.id}'. Fork from '{top.id}'.")
    known = [level.id for level in scenario.levels]
    raise _refused(f"'{scenario.id}' has no level {quoted(level_id)}. {suggest(level_id, known)}")


def _next_levels(scenario: Scenario, stage: StageRecord | None) -> list[str]:
    """Return the levels that could follow the stage. The fork picks one when it runs."""
    order = [*(level.id for level in scenario.levels), END]
    if stage is None:
        return order[:1]
    if stage.jump:
        return [stage.jump.to]
    name = stage.record.id
    edges = [edge for edge in scenario.edges if edge.source == name]
    if stage.record.outcome.reason == "rejected":
        return [edge.to for edge in edges if edge.when and checks_rejection(edge.when, name)]
    return list(dict.fromkeys(edge.to for edge in edges)) or [order[order.index(name) + 1]]


async def stored_input(
    client: JobClient, source: SourceJob, budget: BudgetLimits | None
) -> JobInput:
    """Return the job's stored input, with `budget` in place of its own."""
    blobs = BlobStore(client.database)
    job_input = await blobs.job_input(source.input or {})
    kept = ("prompt", "inputs", "compute", "project", "session")
    fields = {name: job_input.get(name) for name in kept} | {"labels": source.labels}
    if files := job_input.get("input_files"):
        fields["files"] = [file["id"] for file in await blobs.load(Value(**files))]
    return validate_input(JobInput, fields | {"tenant": source.job.tenant, "budget": budget})


def load_current_bundle(
    source: SourceJob, scenarios_dir: Path | None, file: Path | None
) -> tuple[Bundle, bool]:
    """Load the job's scenario as it is now, and say whether from a file that workers may lack."""
    name = source.job.scenario_id
    if path := file or _find_file(name, [Path(at) for at in source.folders], scenarios_dir):
        return load_bundle_file(path.expanduser(), scenarios_dir), True
    try:
        return load_bundle(name, scenarios_dir), False
    except InputError as error:
        if error.code != ErrorCode.UNKNOWN_SCENARIO:
            raise
        raise InputError(error.code, f"{error.message} {_FILE_HINT}") from None


def _find_file(name: str, folders: list[Path], scenarios_dir: Path | None) -> Path | None:
    """If the job ran from a file, return the scenario's current file in that file's folder."""
    if not folders or folders[0] == scenarios_dir:
        return None
    # A single folder may be the former scenarios folder, which has since moved, as in an upgrade.
    if len(folders) == 1 and scenarios_dir and Library([scenarios_dir]).find(name):
        return None
    try:
        entry = Library(folders[:1]).find(name)
    except InvalidFile:
        message = f"Several files in {folders[0]} have the id '{name}'. {_FILE_HINT}"
        raise _refused(message) from None
    return entry.path if entry else None


def _refused(message: str) -> InputError:
    return InputError(ErrorCode.FORK_REFUSED, message)
