"""Which of a job's levels a fork may take as done, and starting one."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from cerebrum.client import Client
from cerebrum.errors import InputError
from cerebrum.payloads.job import BudgetLimits, Fork, JobInput
from cerebrum.payloads.stages import Stage
from cerebrum.planning import validated
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.conditions import tests_rejection
from cerebrum.spec.digests import level_digests
from cerebrum.spec.library import Library
from cerebrum.spec.loader import load_bundle, load_bundle_file
from cerebrum.spec.problems import InvalidFile, choices, quoted
from cerebrum.spec.scenario import END, FAIL, Scenario, walk
from cerebrum.store.blobs import Blobs
from cerebrum.store.lineage import Origin, origin
from cerebrum.tenants import for_tenant

_NAME_THE_FILE = "Name today's file with `fork --scenario FILE`, or `retry --file FILE`."


@dataclass(frozen=True)
class Forking:
    fork: Fork
    scenarios_dir: Path | None
    file: Path | None = None
    """Today's scenario, if it is not where the job had it from."""
    budget: BudgetLimits | None = None


async def start_fork(client: Client, job_id: str, forking: Forking) -> str:
    """Start the fork, unless it must be refused, and give its scenario's id."""
    source = await origin(client.database, forking.fork.job_id)
    given = await _input(client, source, forking.budget)
    bundle, is_file = await asyncio.to_thread(
        todays_bundle, source, forking.scenarios_dir, forking.file
    )
    reusable(source, forking.fork.level, await for_tenant(client.database, bundle, given.tenant))
    await client.start(job_id, bundle.root, given, bundle if is_file else None, fork=forking.fork)
    return bundle.root


def reusable(source: Origin, level_id: str, bundle: Bundle) -> list[Stage]:
    """All that the job did before it first came to that level. None of it may have changed."""
    scenario, digests = bundle.scenarios[bundle.root].scenario, level_digests(bundle, bundle.root)
    if bundle.root != source.job.scenario_id:
        raise _refused(f"The job ran '{source.job.scenario_id}', and this is '{bundle.root}'.")
    _require_top_level(scenario, level_id)
    stages = _before(source, level_id, scenario)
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


def _before(source: Origin, level_id: str, scenario: Scenario) -> list[Stage]:
    """A level that the job never came to, such as a new one, joins at the last place it can."""
    if level_id in source.reached:
        return list(takewhile(lambda stage: stage.record.id != level_id, source.stages))
    known = {level.id for level in scenario.levels}
    for count, last in reversed([*enumerate([None, *source.stages])]):
        if (last is None or last.record.id in known) and level_id in _following(scenario, last):
            return source.stages[:count]
    return source.stages


def _require_next(scenario: Scenario, before: Stage | None, level_id: str) -> None:
    following = _following(scenario, before)
    if level_id in following:
        return
    if others := " or ".join(f"'{name}'" for name in following if name not in (END, FAIL)):
        after = f"After '{before.record.id}'" if before else "At the start"
        raise _refused(f"{after} comes {others}, which the job did not finish. Fork from there.")
    assert before is not None
    why = "was rejected" if before.record.decision == "rejected" else "ends the job"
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
    raise _refused(f"'{scenario.id}' has no level {quoted(level_id)}. {choices(level_id, known)}")


def _following(scenario: Scenario, stage: Stage | None) -> list[str]:
    """The levels that could come next. Which one does is settled as the fork runs."""
    order = [*(level.id for level in scenario.levels), END]
    if stage is None:
        return order[:1]
    if stage.jump:
        return [stage.jump.to]
    name = stage.record.id
    edges = [edge for edge in scenario.edges if edge.source == name]
    if stage.record.decision == "rejected":
        return [edge.to for edge in edges if edge.when and tests_rejection(edge.when, name)]
    return list(dict.fromkeys(edge.to for edge in edges)) or [order[order.index(name) + 1]]


async def _input(client: Client, source: Origin, budget: BudgetLimits | None) -> JobInput:
    if source.job.parent_id:
        raise _refused(f"'{source.job.job_id}' is a sub-job. Fork '{source.job.root_id}'.")
    if source.job.scenario_id == BRAIN:
        raise _refused("The Brain chooses its steps as it goes, so it has no level to fork from.")
    if not source.input:
        raise _refused(f"'{source.job.job_id}' never began, so there is nothing to reuse.")
    return await stored_input(client, source, budget)


async def stored_input(client: Client, source: Origin, budget: BudgetLimits | None) -> JobInput:
    """The job's input, under another budget."""
    given = await Blobs(client.database).job_input(source.input or {})
    fields = {name: given.get(name) for name in ("prompt", "inputs", "compute", "project")}
    return validated(JobInput, fields | {"tenant": source.job.tenant, "budget": budget})


def todays_bundle(source: Origin, own: Path | None, file: Path | None) -> tuple[Bundle, bool]:
    """The job's scenario as it is now, and whether it is a file that workers may not have."""
    name = source.job.scenario_id
    if path := file or _file_of(name, [Path(at) for at in source.folders], own):
        return load_bundle_file(path.expanduser(), own), True
    try:
        return load_bundle(name, own), False
    except InputError as error:
        if error.code != "unknown_scenario":
            raise
        raise InputError(error.code, f"{error.message} {_NAME_THE_FILE}") from None


def _file_of(name: str, folders: list[Path], own: Path | None) -> Path | None:
    """A job that ran from a file finds today's version in that file's folder."""
    if not folders or folders[0] == own:
        return None
    # A lone folder may be where the scenarios were kept before they moved, say with a release.
    if len(folders) == 1 and own and Library([own]).find(name):
        return None
    try:
        found = Library(folders[:1]).find(name)
    except InvalidFile:
        message = f"Several files in {folders[0]} have the id '{name}'. {_NAME_THE_FILE}"
        raise _refused(message) from None
    return found.path if found else None


def _refused(message: str) -> InputError:
    return InputError("fork_refused", message)
