"""A tuning's result, worked out from an experiment in which each model answered each row once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.report import counted, spend_notes
from cerebrum.experiments.tuning import search
from cerebrum.experiments.tuning.candidates import find_level, later_checks
from cerebrum.payloads.experiments import Experiment, LevelMeasure, Trial
from cerebrum.payloads.plan import AvailableModels
from cerebrum.payloads.tuning import Doubt, SingleModel, TunedFigures, TuningReport
from cerebrum.policy.selection import cascade_problems
from cerebrum.spec.scenario import LlmLevel, Scenario

_SINGLE = "so a single model is proposed."
_DOUBTS: dict[Doubt, str] = {
    "few_rows": f"There are too few rows to choose a cascade on (it takes {search.MIN_ROWS})",
    "all_pass": "The verifiers cannot tell right from wrong here: they passed every answer",
    "all_fail": "The verifiers cannot tell right from wrong here: they failed every answer",
    "uncorrelated": "The verifiers cannot tell right from wrong here: "
    "the answers that they passed score no better than those that they failed",
}
_NO_VERIFIERS = "The level has no verifiers to tell right from wrong"


def build_tuning_report(
    experiment: Experiment, scenario: Scenario, tolerance: float
) -> TuningReport:
    """Build the report for the user's own `scenario`. Raises if no row was answered."""
    level = find_level(scenario, experiment.variants[0].level or "")
    reader = _TrialReader(scenario, level)
    trials = _complete_rows(experiment)
    if not (names := [name for name in trials if reader.is_measured(trials[name])]):
        raise _nothing_measured(experiment, level, trials)
    table = reader.table([trials[name] for name in names])
    finished = len(table)
    # A cascade passes over a model that is down, but an outage must not lower the score to reach.
    is_up = np.array([list(map(_was_up, trials[name])) for name in names]).T
    best = int((table.score.mean(0, where=is_up)).argmax())
    table = table.only(is_up[:, best])
    proposal = search.propose(table, tolerance)
    models = [
        SingleModel(
            model=name,
            score=table.score[:, at].mean(),
            cost_usd=round(table.cost[:, at].sum(), 6),
            passed=table.passed[:, at].mean(),
        )
        for at, name in enumerate(names)
    ]
    reached = {
        names[model]: (~table.passed[:, list(proposal.cascade[:at])].any(1)).mean()
        for at, model in enumerate(proposal.cascade)
    }
    score, low, high = proposal.held_out
    cost_usd = round(table.run(proposal.cascade)[1].sum(), 6)
    return TuningReport(
        id=experiment.id,
        level=level.id,
        tolerance=tolerance,
        rows=len(table),
        spent_usd=experiment.spent_usd,
        estimated_usd=experiment.estimated_usd,
        cascade=list(reached),
        baseline=models[proposal.baseline],
        tuned=TunedFigures(score=score, low=low, high=high, cost_usd=cost_usd, reached=reached),
        models=models,
        doubt=proposal.doubt,
        notes=[
            *_coverage_notes(experiment, finished),
            *spend_notes(experiment),
            *reader.choice_notes(proposal),
            *reader.model_notes(trials, names[best]),
        ],
    )


def constraint_changes(
    report: TuningReport, level: LlmLevel, available: AvailableModels
) -> dict[str, Any]:
    """Return the keys of `model_constraint` that apply the proposal. None removes a key."""
    constraint = level.model_constraint.model_copy(update={"cascade": report.cascade})
    conflicts = cascade_problems(
        level.model_copy(update={"model_constraint": constraint}), available
    )
    dropped = ["fallback", "fallback_outside_allow", *(["allow"] if conflicts else [])]
    return {"cascade": report.cascade, **dict.fromkeys(dropped)}


class _TrialReader:
    """Reads the trials of `tuning_variants` as what the user's own scenario would have done."""

    def __init__(self, scenario: Scenario, level: LlmLevel) -> None:
        self._level, self._checks = level, later_checks(scenario, level)
        order = [top.id for top in scenario.levels]
        self._is_child = level.id not in order
        self._continues_on_fail = self._is_child or level.on_fail == "continue"

    def _measure(self, trial: Trial) -> LevelMeasure:
        """Return the level's result. A job that never reached it passes, under any cascade."""
        return trial.levels.get(self._level.id) or LevelMeasure(passed=True)

    def was_answered(self, trial: Trial) -> bool:
        return bool(self._measure(trial).calls)

    def is_measured(self, trials: Sequence[Trial]) -> bool:
        """Whether one model's trials are enough to judge it by."""
        return any(map(self.was_answered, trials)) and 2 * sum(map(_was_up, trials)) > len(trials)

    def _cost(self, trial: Trial) -> float:
        """Leave out the levels that ran only because tuning let a refused answer through."""
        if self._continues_on_fail or self._measure(trial).passed:
            return trial.cost_usd
        measures = list(trial.levels.values())  # In the order in which they first ran.
        later = measures[list(trial.levels).index(self._level.id) + 1 :]
        return trial.cost_usd - sum(measure.cost_usd for measure in later)

    def _passed(self, trial: Trial) -> bool:
        is_refused = trial.error is not None and trial.error.code == ErrorCode.VERIFIER_FAILED
        return self._measure(trial).passed and not (self._checks and is_refused)

    def table(self, by_model: Sequence[Sequence[Trial]]) -> search.AnswerTable:
        rows = list(zip(*by_model, strict=True))
        passed = np.array([list(map(self._passed, row)) for row in rows])
        answer_score = np.array([[trial.score for trial in row] for row in rows])
        return search.AnswerTable(
            answered=np.array([list(map(self.was_answered, row)) for row in rows]),
            passed=passed,
            score=answer_score if self._continues_on_fail else answer_score * passed,
            answer_score=answer_score,
            cost=np.array([list(map(self._cost, row)) for row in rows]),
            attempt_cost=np.array([[self._measure(t).cost_usd for t in row] for row in rows]),
        )

    def choice_notes(self, proposal: search.Proposal) -> Iterator[str]:
        level = self._level
        if proposal.doubt:
            is_unchecked = proposal.doubt == "all_pass" and not (level.verifiers or self._checks)
            yield f"{_NO_VERIFIERS if is_unchecked else _DOUBTS[proposal.doubt]}, {_SINGLE}"
        elif proposal.cascade == (proposal.baseline,):
            yield "No cascade is both cheaper than the best model and within the tolerance."
        if len(proposal.cascade) == 1:
            yield "A cascade of one model has one attempt. Name it in `allow` to keep retries."
        elif self._is_child:
            yield (
                f"'{level.id}' is in a fan-out, and the figures move all of a row's items on if "
                "one fails. Real jobs move only that item, so check with `cerebrum experiment`."
            )
        elif self._checks:
            yield "In real jobs, the next model also sees feedback. The figures leave that out."
        if level.escalate_to:
            yield f"A row that the last model fails counts 0, without '{level.escalate_to}'."

    def model_notes(self, trials: dict[str, list[Trial]], best: str) -> Iterator[str]:
        for name, each in trials.items():
            silent = [t for t in each if not self._measure(t).passed and not self.was_answered(t)]
            if silent:
                effect = "scores 0 on those" if self.is_measured(each) else "is left out"
                if name == best and (down := sum(not _was_up(trial) for trial in each)):
                    effect = f"as it scores best, the {down:,} on which it was down are left out"
                yield (
                    f"{name} gave no answer to {counted(len(silent), 'row')}, and {effect}. "
                    f"See why with: cerebrum events {silent[0].job_id}"
                )
            errors = [r for t in each for r in t.scorers.values() if r.status == "error"]
            if errors:
                times = counted(len(errors), "time")
                yield f"{name}: a scorer could not run {times}, and gave 0. {errors[0].message}"


def _was_up(trial: Trial) -> bool:
    """Whether the model was reachable. A refusal or an overflow is its own failure."""
    return all(each.error_code != ErrorCode.MODELS_FAILED for each in trial.levels.values())


def _complete_rows(experiment: Experiment) -> dict[str, list[Trial]]:
    """Return each model's trials of the rows that all the models finished."""
    ended = {(t.variant, t.row): t for t in experiment.trials if t.status != "cancelled"}
    names = [variant.name for variant in experiment.variants]
    rows = [row for row in range(len(experiment.rows)) if all((n, row) in ended for n in names)]
    return {name: [ended[name, row] for row in rows] for name in names}


def _coverage_notes(experiment: Experiment, rows: int) -> Iterator[str]:
    if rows == (total := len(experiment.rows)):
        return
    used = f"so this uses the {rows:,} of {total:,} rows that every candidate finished."
    if experiment.status != "budget_exceeded":
        yield f"The experiment is incomplete ({experiment.status}), {used}"
        return
    whole = experiment.spent_usd * total / rows
    advice = f"To go on, repeat the command with --id {experiment.id} and a larger --max-cost."
    yield f"The budget ran out, {used} All would cost about ${whole:,.2f}. {advice}"


def _nothing_measured(
    experiment: Experiment, level: LlmLevel, trials: dict[str, list[Trial]]
) -> InputError:
    if not (ended := [trial for each in trials.values() for trial in each]):
        error = experiment.error
        advice = "Raise --max-cost, or name fewer candidates with --model."
        why = advice if experiment.status == "budget_exceeded" else error.message if error else ""
        message = f"No row was finished by every candidate. {why}"
        return InputError(error.code if error else ErrorCode.INVALID_INPUT, message.strip())
    first = next((trial for trial in ended if trial.error), ended[0])
    why = first.error.message if first.error else f"See why with: cerebrum events {first.job_id}"
    return InputError(
        ErrorCode.MODELS_FAILED, f"No model answered most rows of '{level.id}'. {why}"
    )
