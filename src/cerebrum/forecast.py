"""What a job would use and could cost, worked out without calling anything."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from pydantic import BaseModel

from cerebrum.models.entries import Model, Tier
from cerebrum.payloads.job import JobInput, ScenarioStamp
from cerebrum.payloads.plan import Plan, PlannedScenario, Wording
from cerebrum.payloads.value import encode
from cerebrum.planning import job_budget
from cerebrum.policy import conflicts, judging, ledger, lookups
from cerebrum.policy.selection import COMPUTES, ROLES, TIERS, Casting, Selection, select
from cerebrum.spec.judges import JudgeParams
from cerebrum.spec.scenario import (
    AggregatorLevel,
    Budget,
    Compute,
    Level,
    LlmLevel,
    OnFail,
    Scenario,
    SubJobLevel,
    VerifierUse,
    walk,
)
from cerebrum.workspace.diffs import MAX_DIFF_CHARS

# Stands for a prompt's framing and its feedback.
_EXTRA_TOKENS = 512
_UNBOUNDED = float("inf")


class LevelForecast(BaseModel):
    id: str
    """A judge's is its level's, a colon and its own."""
    band: Tier
    candidates: list[str]
    note: str | None
    first_call_usd: float
    """One call to the first candidate, with a reply of the greatest length."""
    once_usd: float
    """One attempt on that model, with every turn of its tool loop."""
    worst_call_usd: float
    """The largest call, on the dearest model that a fallback, template or escalation brings."""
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
        each_level_once_usd=round(
            min(sum(level.once_usd for level in levels), budget.max_cost_usd), 6
        ),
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
            for use in judging.judges(level):
                yield _judge(plan, planned, level, use, given, prefix, runs)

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
    castings = _castings(level, given)
    chosen = select(level, castings[0], plan.offer)
    tokens = _input_tokens(planned, level, planned.wordings[level.id], given)
    return _priced(plan, prefix + level.id, level, castings, chosen, tokens, runs)


def _judge(
    plan: Plan,
    planned: PlannedScenario,
    level: Level,
    use: VerifierUse,
    given: JobInput,
    prefix: str,
    runs: float,
) -> LevelForecast:
    params, asked = JudgeParams.model_validate(use.params), judging.as_level(level, use)
    author = next(at for at in walk(planned.scenario.levels) if at.id == (params.of or level.id))
    models = []
    if isinstance(author, LlmLevel):
        models = select(author, _castings(author, given)[0], plan.offer).candidates[:1]
    held_free = isinstance(author, LlmLevel) and author.compute == "free"
    computes: list[Compute | None] = ["free", None] if held_free else [None, "free"]
    castings = [Casting(given.compute, judging.ROLE, compute) for compute in computes]
    chosen = judging.independent(asked, castings[0], plan.offer, [model.id for model in models])
    reads = [*judging.READS, ("output",), *(("levels", name) for name in params.given)]
    wording = Wording(template=planned.rubrics[params.rubric_ref].text, reads=reads)
    tokens = _input_tokens(planned, asked, wording, given)
    return _priced(plan, f"{prefix}{level.id}:{use.key}", asked, castings, chosen, tokens, runs)


def _castings(level: LlmLevel, given: JobInput) -> list[Casting]:
    """A role or compute that is a template could turn out to be any of them."""
    roles = [role for role in ROLES if role == level.role] or ROLES[::-1]
    computes = [c for c in (None, *COMPUTES) if c == level.compute] or (None, *COMPUTES)
    return [Casting(given.compute, *choice) for choice in product(roles, computes)]


def _priced(
    plan: Plan,
    name: str,
    level: LlmLevel,
    castings: Sequence[Casting],
    chosen: Selection,
    tokens: int,
    runs: float,
) -> LevelForecast:
    reachable = (
        select(level, replace(casting, lift=lift), plan.offer).candidates
        for casting, lift in product(castings, range(len(TIERS)))
    )
    turns, first = level.max_turns if level.tools else 1, chosen.candidates[0]

    def call_usd(model: Model, *, late: bool) -> float:
        # Late in a tool loop, its history can fill the whole context.
        size = max(tokens, model.context_tokens) if late else tokens
        cap = ledger.output_cap(model, level.max_output_tokens)
        return ledger.reservation(model, size, cap).usd

    return LevelForecast(
        id=name,
        band=chosen.band,
        candidates=[model.id for model in chosen.candidates],
        note=chosen.note,
        first_call_usd=call_usd(first, late=False),
        once_usd=round(call_usd(first, late=False) + (turns - 1) * call_usd(first, late=True), 6),
        worst_call_usd=max(call_usd(m, late=turns > 1) for models in reachable for m in models),
        most_calls=None if runs == _UNBOUNDED else int(runs) * turns,
    )


def _input_tokens(
    planned: PlannedScenario, level: LlmLevel, wording: Wording, given: JobInput
) -> int:
    """An estimate: the text that is known, and the longest reply for each output that is read."""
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
    has_files = planned.needs_workspace or given.project is not None
    size += MAX_DIFF_CHARS if has_files and ("workspace", "diff") in wording.reads else 0
    return size + (max(caps.values()) if "output" in roots else 0) + _EXTRA_TOKENS
