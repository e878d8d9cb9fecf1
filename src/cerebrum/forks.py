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
from cerebrum.payloads.value import Value
from cerebrum.planning import validated
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.digests import level_digests
from cerebrum.spec.library import Library
from cerebrum.spec.loader import load_bundle, load_bundle_file
from cerebrum.spec.problems import choices, quoted
from cerebrum.spec.scenario import END, Scenario, walk
from cerebrum.store.lineage import Origin, origin
from cerebrum.tenants import for_tenant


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
    bundle, is_file = await asyncio.to_thread(_todays, source, forking)
    reusable(source, forking.fork.level, await for_tenant(client.database, bundle, given.tenant))
    await client.start(job_id, bundle.root, given, bundle if is_file else None, fork=forking.fork)
    return bundle.root


def reusable(source: Origin, level_id: str, bundle: Bundle) -> list[Stage]:
    """All that the job did before it first came to that level. None of it may have changed."""
    scenario, digests = bundle.scenarios[bundle.root].scenario, level_digests(bundle, bundle.root)
    if bundle.root != source.job.scenario_id:
        raise _refused(f"The job ran '{source.job.scenario_id}', and this is '{bundle.root}'.")
    _require_top_level(scenario, level_id)
    stages = list(takewhile(lambda stage: stage.record.id != level_id, source.stages))
    ran = list(dict.fromkeys(stage.record.id for stage in stages))
    stale = {s.record.id for s in stages if digests.get(s.record.id) != s.digest}
    if changed := [name for name in ran if name in stale]:
        what = ", ".join(f"'{name}'" + " (removed)" * (name not in digests) for name in changed)
        advice = "Fork from the first of them, or undo the change."
        raise _refused(f"These levels have changed since the job ran them: {what}. {advice}")
    before = None
    for stage, name in zip(
        [*stages, None], [*(s.record.id for s in stages), level_id], strict=True
    ):
        if name not in (following := _following(scenario, before)):
            after = f"After '{before.record.id}'" if before else "At the start"
            comes = " or ".join(f"'{other}'" for other in following)
            raise _refused(f"{after} comes {comes}, which the job did not finish. Fork from there.")
        before = stage
    return stages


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
    targets = [edge.to for edge in scenario.edges if edge.source == stage.record.id]
    return list(dict.fromkeys(targets)) or [order[order.index(stage.record.id) + 1]]


async def _input(client: Client, source: Origin, budget: BudgetLimits | None) -> JobInput:
    if source.job.parent_id:
        raise _refused(f"'{source.job.job_id}' is a sub-job. Fork '{source.job.root_id}'.")
    if not source.input:
        raise _refused(f"'{source.job.job_id}' never began, so there is nothing to reuse.")
    fields = {name: source.input.get(name) for name in ("compute", "project")}
    for name in ("prompt", "inputs"):
        value = Value.model_validate(source.input[name])
        fields[name] = await client.fetch(value.ref) if value.ref else value.data
    return validated(JobInput, fields | {"tenant": source.job.tenant, "budget": budget})


def _todays(source: Origin, forking: Forking) -> tuple[Bundle, bool]:
    """A job that ran from a file finds today's version in that file's folder."""
    name, own, path = source.job.scenario_id, forking.scenarios_dir, forking.file
    if path is None and source.folders and Path(source.folders[0]) != own:
        found = Library([Path(source.folders[0])]).find(name)
        path = found.path if found else None
    return (load_bundle_file(path, own), True) if path else (load_bundle(name, own), False)


def _refused(message: str) -> InputError:
    return InputError("fork_refused", message)
