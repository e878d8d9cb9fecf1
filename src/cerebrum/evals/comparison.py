"""Compares a run with its fixture, and decides what counts as a regression."""

from typing import Literal, TypeVar

from pydantic import BaseModel, computed_field

from cerebrum.evals.changes import LiveChange
from cerebrum.evals.fixture import Expected
from cerebrum.spec.scenario import RegressionThresholds

T = TypeVar("T")
_ROUNDING = 1e-9  # 0.8 - 0.75 is a little over 0.05.


class EvalScore(BaseModel):
    kind: Literal["verifier", "rubric"]
    name: str
    expected: float | None
    actual: float | None
    regressed: bool


class EvalResult(BaseModel):
    scenario: str
    fixture: str
    file: str
    source: str
    problems: list[str] = []
    notes: list[str] = []
    scores: list[EvalScore] = []
    changes: list[LiveChange] = []
    carried_over: int = 0
    updated: bool = False
    cost_usd: float = 0.0
    seconds: float = 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.problems


def compare(
    result: EvalResult, old: Expected, new: Expected, allowed: RegressionThresholds, *, live: bool
) -> None:
    """Add the differences to `result`. In a live run, only each step's last outcome counts."""
    if (old.status, old.error) != (new.status, new.error):
        result.problems.append(f"the status was {_status(old)}, and is now {_status(new)}.")
    if old.path != new.path:
        rerouted = not live or set(old.path) != set(new.path)
        (result.problems if rerouted else result.notes).append(path_change(old, new))

    def counted(values: dict[str, T]) -> dict[str, T]:
        return _last_outcomes(values) if live else values

    before, after = counted(old.verdicts), counted(new.verdicts)
    for name, verdict in before.items():
        if name not in after:
            result.problems.append(f"{name} was {verdict}, and no longer runs.")
        elif after[name] != verdict:
            line = f"the verdict of {name} was {verdict}, and is now {after[name]}."
            # In a live run, a soft judge that now passes is an improvement.
            (result.notes if live and after[name] == "pass" else result.problems).append(line)
    result.notes += [f"{name} is new: {after[name]}." for name in after if name not in before]
    was, now = counted(old.verifier_scores), counted(new.verifier_scores)
    _add_scores(result, "verifier", was, now, allowed.verifier_score)
    was, now = counted(old.rubric_scores), counted(new.rubric_scores)
    _add_scores(result, "rubric", was, now, allowed.rubric_score)


def truncate_to(stopped: Expected, new: Expected) -> Expected:
    """Return `new`, cut off where the recorded job was stopped."""
    cut = {
        name: {key: value for key, value in getattr(new, name).items() if key in stopped.verdicts}
        for name in ("verdicts", "verifier_scores", "rubric_scores")
    }
    return stopped.model_copy(update={**cut, "path": new.path[: len(stopped.path)]})


def path_change(old: Expected, new: Expected) -> str:
    was, now = (" > ".join(each.path) or "empty" for each in (old, new))
    return f"the path was {was}, and is now {now}."


def _add_scores(
    result: EvalResult,
    kind: Literal["verifier", "rubric"],
    old: dict[str, float],
    new: dict[str, float],
    allowed: float,
) -> None:
    for name in old | new:
        was, now = old.get(name), new.get(name)
        fell = was is not None and (now is None or was - now > allowed + _ROUNDING)
        result.scores.append(
            EvalScore(kind=kind, name=name, expected=was, actual=now, regressed=fell)
        )
        if fell:
            change = "is gone" if now is None else f"fell to {now:g}, by more than {allowed:g}"
            result.problems.append(f"the {kind} score of {name} was {was:g}, and {change}.")


def _last_outcomes(values: dict[str, T]) -> dict[str, T]:
    in_order = sorted(values, key=lambda key: key.partition("#")[2].zfill(9))
    return {key.partition("#")[0]: values[key] for key in in_order}


def _status(outcome: Expected) -> str:
    return outcome.status + (f" ({outcome.error})" if outcome.error else "")
