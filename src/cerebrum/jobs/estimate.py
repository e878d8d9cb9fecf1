"""The cost estimate of a dry run: which models a job would use, and what it could cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from cerebrum.catalog.entries import Model, Tier
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.attachment_estimate import (
    FileSet,
    distinct_needs,
    measure_files,
    most_tokens,
    possible_sets,
)
from cerebrum.jobs.planning import job_budget, resolve_inputs
from cerebrum.payloads.budget import ZERO
from cerebrum.payloads.job import JobInput, ScenarioStamp
from cerebrum.payloads.messages import FilePart
from cerebrum.payloads.plan import Plan, PlannedScenario, PromptSpec
from cerebrum.payloads.value import encode
from cerebrum.policy import call_budget, lifts, llm_judge, lookups, retries
from cerebrum.policy.call_size import possible_caps
from cerebrum.policy.selection import (
    COMPUTES,
    ROLES,
    TIERS,
    ModelRequirements,
    Selection,
    no_model_message,
    select,
)
from cerebrum.spec.conditions.evaluator import evaluate, paths_read
from cerebrum.spec.scenario import (
    AggregatorLevel,
    Budget,
    Compute,
    JudgeParams,
    Level,
    LlmLevel,
    OnFail,
    Scenario,
    SubJobLevel,
    VerifierUse,
    walk,
)
from cerebrum.store.jobs.cascades import CascadeReach
from cerebrum.util.values import is_empty, is_none
from cerebrum.workspace.diffs import MAX_DIFF_CHARS
from cerebrum.workspace.instructions import MAX_INSTRUCTION_CHARS

# An allowance for a prompt's framing and its feedback.
_EXTRA_TOKENS = 512
_UNBOUNDED = float("inf")


class StepEstimate(BaseModel):
    model: str
    once_usd: float
    """One attempt on this model."""
    share: float | None
    """The share of past runs that reached it, or None if there are none."""


class CascadeEstimate(BaseModel):
    models: list[StepEstimate]
    runs: int
    """The stored runs of this level with the same cascade."""
    best_usd: float
    """The first model's answer passes."""
    worst_usd: float
    """Every model is reached."""


class LevelEstimate(BaseModel):
    id: str
    """For a judge, `<level id>:<verifier key>`."""
    band: Tier
    candidates: list[str]
    note: str | None
    first_call_usd: float
    """One call to the first candidate, with a reply of the greatest length."""
    once_usd: float
    """One attempt on that model, with every turn of its tool loop."""
    worst_call_usd: float
    """The largest call, on the most expensive model of any fallback, template or escalation.

    It includes the further sends that follow if reasoning uses up the cap.
    """
    most_calls: int | None
    """None if it depends on a list that the job has yet to make."""
    cascade: CascadeEstimate | None = Field(None, exclude_if=is_none)
    lifts_to: list[str] = Field([], exclude_if=is_empty)
    """The first candidate of each higher tier, if some level's `escalation_lifts` names it."""


class CostEstimate(BaseModel):
    scenario: ScenarioStamp
    levels: list[LevelEstimate]
    each_level_once_usd: float
    worst_case_usd: float
    budget: Budget
    needs_confirmation: bool


def estimate_cost(
    plan: Plan,
    scenario_id: str,
    job_input: JobInput,
    paths: Sequence[Path] = (),
    past: Sequence[CascadeReach] = (),
) -> CostEstimate:
    planned = plan.scenarios[scenario_id]
    budget = job_budget(planned.scenario.budget, job_input.budget)
    known = {
        "inputs": resolve_inputs(planned.scenario.inputs, job_input.inputs),
        "files": job_input.files,
    }
    estimator = _Estimator(plan, planned, job_input, known, past)
    levels = list(replace(estimator, files=measure_files(plan, paths)).scenario(times=1))
    worst = sum(
        level.worst_call_usd * (_UNBOUNDED if level.most_calls is None else level.most_calls)
        for level in levels
        if level.worst_call_usd
    )
    return CostEstimate(
        scenario=planned.stamp,
        levels=levels,
        each_level_once_usd=round(
            min(sum(level.once_usd for level in levels), budget.max_cost_usd), 6
        ),
        worst_case_usd=round(min(worst, budget.max_cost_usd), 6),
        budget=budget,
        needs_confirmation=plan.needs_confirmation(budget),
    )


@dataclass(frozen=True)
class _Estimator:
    """Estimates the model calls of one scenario: the job's own, or a sub-job's."""

    plan: Plan
    planned: PlannedScenario
    job_input: JobInput
    known: dict[str, Any]
    """The values that `for_each` and `when` can read before the job runs."""
    past: Sequence[CascadeReach]
    prefix: str = ""
    files: Sequence[FilePart | None] = ()

    def scenario(self, times: float) -> Iterator[LevelEstimate]:
        scenario = self.planned.scenario
        reruns = sum(_max_rewinds(level, scenario) for level in scenario.levels)
        return self._levels(scenario.levels, times * _max_passes(scenario), reruns)

    def _levels(
        self, levels: Sequence[Level], times: float, reruns: int
    ) -> Iterator[LevelEstimate]:
        for level in levels:
            if self._is_skipped(level):
                continue
            own = _max_rewinds(level, self.planned.scenario) if reruns else 0
            attempts = _max_attempts(level, self.planned.scenario)
            # A cascade can start again each time that the job comes back to it.
            runs = times * (attempts + (reruns - own) * (len(retries.cascade_of(level)) or 1))
            if isinstance(level, LlmLevel):
                yield self._llm_level(level, runs)
            elif isinstance(level, AggregatorLevel):
                items = lookups.read(level.for_each, self.known) if level.for_each else [None]
                width = len(items) if isinstance(items, list) else _UNBOUNDED
                yield from self._levels(level.fan_out, runs * width if runs and width else 0, 0)
            elif isinstance(level, SubJobLevel):
                inner, prefix = self.plan.scenarios[level.scenario], f"{self.prefix}{level.id}/"
                yield from replace(self, planned=inner, known={}, prefix=prefix).scenario(runs)
            for use in llm_judge.judges(level):
                yield self._judge(level, use, runs)

    def _is_skipped(self, level: Level) -> bool:
        """Whether the job's inputs alone make the level's `when` false."""
        if level.when is None or "inputs" not in self.known:
            return False
        is_decided = all(path[0] == "inputs" for path in paths_read(level.when))
        return is_decided and not evaluate(level.when, self.known)

    def _llm_level(self, level: LlmLevel, runs: float) -> LevelEstimate:
        sets, offer = possible_sets(level.attach, self.files), self.plan.offer
        needs = product(self._requirements(level), distinct_needs(sets))
        options = [replace(option, files=files) for option, files in needs]
        selections = [select(level, option, offer) for option in options]
        if not (chosen := next((each for each in selections if each.candidates), None)):
            raise InputError(ErrorCode.NO_MODEL, no_model_message(level, selections[0]))
        tokens = self._input_tokens(level, self.planned.wordings[level.id])
        estimate = self._price(level.id, level, options, chosen, tokens, runs, sets)
        estimate.lifts_to = self._lifts_to(level, options)
        return estimate

    def _lifts_to(self, level: LlmLevel, options: Sequence[ModelRequirements]) -> list[str]:
        scenario = self.planned.scenario
        names = [name for each in scenario.levels for name in each.escalation_lifts]
        if not names or level not in lifts.liftable_levels(scenario, names):
            return []
        firsts = {
            model.tier: model.id
            for option, floor in product(options, (None, *TIERS))
            for model in select(level, replace(option, floor=floor), self.plan.offer).candidates[:1]
        }
        return [firsts[tier] for tier in TIERS if tier in firsts][1:]

    def _cascade(self, level: LlmLevel, once_usd: dict[str, float]) -> CascadeEstimate:
        key = (self.planned.scenario.id, level.id, level.model_constraint.cascade)
        same = [c for c in self.past if (c.scenario, c.level, [m.model for m in c.models]) == key]
        shares = {step.model: step.share for cascade in same for step in cascade.models}
        return CascadeEstimate(
            models=[
                StepEstimate(model=name, once_usd=usd, share=shares.get(name))
                for name, usd in once_usd.items()
            ],
            runs=sum(cascade.runs for cascade in same),
            best_usd=next(iter(once_usd.values())),
            worst_usd=round(sum(once_usd.values()), 6),
        )

    def _judge(self, level: Level, use: VerifierUse, runs: float) -> LevelEstimate:
        planned, offer = self.planned, self.plan.offer
        params, judge = JudgeParams.model_validate(use.params), llm_judge.as_level(level, use)
        author_id = params.of or level.id
        author = next(each for each in walk(planned.scenario.levels) if each.id == author_id)
        models = []
        if isinstance(author, LlmLevel):
            models = select(author, self._requirements(author)[0], offer).candidates[:1]
        is_free = isinstance(author, LlmLevel) and author.compute == "free"
        computes: list[Compute | None] = ["free", None] if is_free else [None, "free"]
        options = [
            ModelRequirements(self.job_input.compute, llm_judge.ROLE, compute)
            for compute in computes
        ]
        chosen = llm_judge.select_independent(
            judge, options[0], offer, [model.id for model in models]
        )
        reads = [*llm_judge.READS, ("output",), *(("levels", name) for name in params.given)]
        wording = PromptSpec(template=planned.rubrics[params.rubric_ref].text, reads=reads)
        tokens = self._input_tokens(judge, wording)
        sets = possible_sets(llm_judge.attach_path(level, author), self.files)
        return self._price(f"{level.id}:{use.key}", judge, options, chosen, tokens, runs, sets)

    def _requirements(self, level: LlmLevel) -> list[ModelRequirements]:
        """List the possible requirements: a templated role or compute could take any value."""
        roles = [role for role in ROLES if role == level.role] or ROLES[::-1]
        computes = [c for c in (None, *COMPUTES) if c == level.compute] or (None, *COMPUTES)
        return [
            ModelRequirements(self.job_input.compute, *choice)
            for choice in product(roles, computes)
        ]

    def _price(
        self,
        name: str,
        level: LlmLevel,
        options: Sequence[ModelRequirements],
        chosen: Selection,
        tokens: int,
        runs: float,
        file_sets: Sequence[FileSet],
    ) -> LevelEstimate:
        reachable = (
            select(level, replace(option, lift=lift), self.plan.offer).candidates
            for option, lift in product(options, range(len(TIERS)))
        )
        turns, first = level.max_turns if level.tools else 1, chosen.candidates[0]
        history_tokens = self._history_size if level.history else 0
        # A session's turns are not known yet, and may fill the context.
        may_fill = turns > 1 or (level.history and self.job_input.session is not None)

        def call_usd(model: Model, *, late: bool, resent: bool = False) -> float:
            # Late in a tool loop, its history can fill the whole context.
            size = tokens + min(most_tokens(model, file_sets), model.context_tokens)
            size = max(size, model.context_tokens) if late else size
            size = max(size, min(size + history_tokens, model.context_tokens))
            caps = possible_caps(model, level)[: None if resent else 1]
            return sum((call_budget.reservation(model, size, cap) for cap in caps), ZERO).usd

        def once_usd(model: Model) -> float:
            return round(call_usd(model, late=False) + (turns - 1) * call_usd(model, late=True), 6)

        steps = chosen.candidates if level.model_constraint.cascade else []
        return LevelEstimate(
            id=self.prefix + name,
            band=chosen.band,
            candidates=[model.id for model in chosen.candidates],
            note=chosen.note,
            first_call_usd=call_usd(first, late=False),
            once_usd=once_usd(first),
            worst_call_usd=max(
                call_usd(model, late=may_fill, resent=True)
                for model in {m.id: m for models in reachable for m in models}.values()
            ),
            most_calls=None if runs == _UNBOUNDED else int(runs) * turns,
            cascade=self._cascade(level, {m.id: once_usd(m) for m in steps}) if steps else None,
        )

    @property
    def _history_size(self) -> int:
        turns = [dict(turn) for turn in self.job_input.history]
        return len(encode(turns)) if turns else 0

    def _input_tokens(self, level: LlmLevel, wording: PromptSpec) -> int:
        """Estimate a prompt: the known text, plus the longest reply for each output it reads."""
        job_input, roots = self.job_input, {path[0] for path in wording.reads}
        text = [wording.template, level.system, level.reply_schema]
        text += [job_input.prompt] if "prompt" in roots else []
        size = len(encode([text, job_input.inputs if roots & {"inputs", "item"} else None]))
        size += self._history_size if "history" in roots else 0
        caps = {
            other.id: getattr(other, "max_output_tokens", None) or call_budget.DEFAULT_OUTPUT_TOKENS
            for other in walk(self.planned.scenario.levels)
        }
        read = {name for path in wording.reads if path[0] == "levels" for name in path[1:2] or caps}
        size += sum(caps.get(str(name), 0) for name in read)
        has_files = self.planned.needs_workspace or job_input.project is not None
        size += MAX_DIFF_CHARS if has_files and ("workspace", "diff") in wording.reads else 0
        size += MAX_INSTRUCTION_CHARS if ("workspace", "instructions") in wording.reads else 0
        return size + (max(caps.values()) if "output" in roots else 0) + _EXTRA_TOKENS


def _max_passes(scenario: Scenario) -> int:
    order = [level.id for level in scenario.levels]
    backward = (e for e in scenario.edges if e.to in order[: order.index(e.source) + 1])
    return 1 + sum(edge.max_visits or 0 for edge in backward)


def _max_attempts(level: Level, scenario: Scenario) -> int:
    """Return the most attempts. Each conflict may use its retries, escalate, and use them again."""
    on_fail = [use.on_fail or level.on_fail for use in level.verifiers]
    if level.kind not in ("verify", "human_approval"):
        once: OnFail = "escalate" if level.escalate_to else "abort"
        on_fail.append(level.on_fail if retries.retries_output(level) else once)
    # Each further escalation lifts some level by a tier.
    lifted = (
        lifts.liftable_levels(scenario, level.escalation_lifts) if level.escalation_lifts else []
    )
    further = len(lifted) * (len(TIERS) - 1)
    cascade = len(retries.cascade_of(level))
    if cascade and level.retry_from in (None, level.id):
        return cascade * (1 + further + (len(on_fail) if level.escalate_to else 0))
    tries = level.max_retries + 1
    if level.retry_from or level.kind == "verify":
        targets = (each for each in scenario.levels if level.retry_from in (None, each.id))
        tries = max(tries, *(len(retries.cascade_of(each)) for each in targets))
    more = {"retry": 2 * tries - 1, "escalate": 1}
    attempts = 1 + sum(more.get(action, 0) for action in on_fail) + further * tries * len(on_fail)
    return attempts * (cascade or 1)


def _max_rewinds(level: Level, scenario: Scenario) -> int:
    """Return how often a level's failures could send the job back to run other levels again."""
    goes_back = level.retry_from or level.escalate_to or level.kind == "verify"
    return _max_attempts(level, scenario) - 1 if goes_back else 0
