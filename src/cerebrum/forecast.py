"""What a job would use and could cost, worked out without calling anything."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from pydantic import BaseModel

from cerebrum.models.entries import Model, Tier
from cerebrum.payloads.job import JobInput, ScenarioStamp
from cerebrum.payloads.plan import Plan, PlannedScenario
from cerebrum.payloads.value import encode
from cerebrum.planning import job_budget
from cerebrum.policy import conflicts, ledger, lookups
from cerebrum.policy.selection import COMPUTES, ROLES, TIERS, Casting, select
from cerebrum.spec.scenario import (
    AggregatorLevel,
    Budget,
    Level,
    LlmLevel,
    OnFail,
    Scenario,
    SubJobLevel,
    walk,
)

# Stands for a prompt's framing and its feedback.
_EXTRA_TOKENS = 512
_UNBOUNDED = float("inf")


class LevelForecast(BaseModel):
    id: str
    band: Tier
    candidates: list[str]
    note: str | None
    first_call_usd: float
    """One call to the first candidate, with a reply of the greatest length."""
    worst_call_usd: float
    """The same on the dearest model that a fallback, a template or an escalation could bring."""
    most_calls: int | None
    """None if it depends on a list that the job has yet to make."""


class Forecast(BaseModel):
    scenario: ScenarioStamp
    levels: list[LevelForecast]
    each_level_once_usd: float
    worst_case_usd: float
    budget: Budget
    needs_confirmation: bool


def forecast(plan: Plan, scenario_id: str, given: JobInput) -> Forecast:
    planned = plan.scenarios[scenario_id]
    budget = job_budget(planned.scenario.budget, given.budget)
    levels = list(_scenario(plan, planned, given, {"inputs": given.inputs}, "", 1))
    worst = sum(
        level.worst_call_usd * (_UNBOUNDED if level.most_calls is None else level.most_calls)
        for level in levels
        if level.worst_call_usd
    )
    return Forecast(
        scenario=planned.stamp,
        levels=levels,
        each_level_once_usd=round(sum(level.first_call_usd for level in levels), 6),
        worst_case_usd=round(min(worst, budget.max_cost_usd), 6),
        budget=budget,
        needs_confirmation=plan.needs_confirmation(budget),
    )


def _scenario(
    plan: Plan,
    planned: PlannedScenario,
    given: JobInput,
    known: dict[str, Any],
    prefix: str,
    times: float,
) -> Iterator[LevelForecast]:
    def under(levels: Sequence[Level], times: float, reruns: int) -> Iterator[LevelForecast]:
        for level in levels:
            runs = times * (_attempts(level) + reruns - (_rewinds(level) if reruns else 0))
            if isinstance(level, LlmLevel):
                yield _level(plan, planned, level, given, prefix, runs)
            elif isinstance(level, AggregatorLevel):
                items = lookups.read(level.for_each, known) if level.for_each else [None]
                width = len(items) if isinstance(items, list) else _UNBOUNDED
                yield from under(level.fan_out, runs * width if runs and width else 0, 0)
            elif isinstance(level, SubJobLevel):
                inner = plan.scenarios[level.scenario]
                yield from _scenario(plan, inner, given, {}, f"{prefix}{level.id}/", runs)

    scenario = planned.scenario
    reruns = sum(map(_rewinds, scenario.levels))
    yield from under(scenario.levels, times * _passes(scenario), reruns)


def _passes(scenario: Scenario) -> int:
    order = [level.id for level in scenario.levels]
    backward = (e for e in scenario.edges if e.to in order[: order.index(e.source) + 1])
    return 1 + sum(edge.max_visits or 0 for edge in backward)


def _attempts(level: Level) -> int:
    """Each conflict may use its retries, escalate, and use them again."""
    on_fail = [use.on_fail or level.on_fail for use in level.verifiers]
    if level.kind not in ("verify", "human_approval"):
        once: OnFail = "escalate" if level.escalate_to else "abort"
        on_fail.append(level.on_fail if conflicts.retries_output(level) else once)
    more = {"retry": 2 * level.max_retries + 1, "escalate": 1}
    return 1 + sum(more.get(action, 0) for action in on_fail)


def _rewinds(level: Level) -> int:
    """How often a level's failures could send the job back to run other levels again."""
    goes_back = level.retry_from or level.escalate_to or level.kind == "verify"
    return _attempts(level) - 1 if goes_back else 0


def _level(
    plan: Plan, planned: PlannedScenario, level: LlmLevel, given: JobInput, prefix: str, runs: float
) -> LevelForecast:
    # A role or compute that is a template could turn out to be any of them.
    roles = [role for role in ROLES if role == level.role] or ROLES[::-1]
    computes = [c for c in (None, *COMPUTES) if c == level.compute] or (None, *COMPUTES)
    castings = [Casting(given.compute, *choice) for choice in product(roles, computes)]
    chosen = select(level, castings[0], plan.offer)
    reachable = (
        select(level, replace(casting, lift=lift), plan.offer).candidates
        for casting, lift in product(castings, range(len(TIERS)))
    )
    tokens = _input_tokens(planned, level, given)

    def call_usd(model: Model) -> float:
        cap = ledger.output_cap(model, level.max_output_tokens)
        return ledger.reservation(model, tokens, cap).usd

    return LevelForecast(
        id=prefix + level.id,
        band=chosen.band,
        candidates=[model.id for model in chosen.candidates],
        note=chosen.note,
        first_call_usd=call_usd(chosen.candidates[0]),
        worst_call_usd=max(call_usd(model) for models in reachable for model in models),
        most_calls=None if runs == _UNBOUNDED else int(runs),
    )


def _input_tokens(planned: PlannedScenario, level: LlmLevel, given: JobInput) -> int:
    """An estimate: the text that is known, and the longest reply for each output that is read."""
    wording = planned.wordings[level.id]
    roots = {path[0] for path in wording.reads}
    text = [wording.template, level.system, level.reply_schema]
    text += [given.prompt] if "prompt" in roots else []
    size = len(encode([text, given.inputs if roots & {"inputs", "item"} else None]))
    caps = {
        other.id: getattr(other, "max_output_tokens", None) or ledger.DEFAULT_OUTPUT_TOKENS
        for other in walk(planned.scenario.levels)
    }
    read = {name for path in wording.reads if path[0] == "levels" for name in path[1:2] or caps}
    size += sum(caps.get(str(name), 0) for name in read)
    return size + (max(caps.values()) if "output" in roots else 0) + _EXTRA_TOKENS
