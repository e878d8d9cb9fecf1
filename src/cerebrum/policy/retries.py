"""What to do when an attempt at a level fails: retry, escalate, continue or stop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cerebrum.errors import ErrorCode
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.levels import AttemptCounters, VerifierReport
from cerebrum.policy.lifts import Lifts
from cerebrum.policy.verdicts import is_worth_repeating
from cerebrum.spec.scenario import Level, LlmLevel, OnFail
from cerebrum.util.text import clip

# The conflict of a level that produced nothing usable. No verifier can have this id.
NO_OUTPUT = "(output)"
_HISTORY_LINES = 8
_LINE_CHARS = 2_000
_ANSWER_CHARS = 6_000

Remedy = Literal["retry", "escalate", "none"]
"""The first thing that could fix a failure: another attempt, another level, or nothing."""

_RETRIED = (
    ErrorCode.UNUSABLE_REPLY,
    ErrorCode.REPLY_TRUNCATED,
    ErrorCode.LEVEL_TIMEOUT,
    ErrorCode.CHILDREN_FAILED,
    # The codes with which a sub-job fails on bad answers.
    ErrorCode.ESCALATION_EXHAUSTED,
    ErrorCode.VERIFIER_FAILED,
    ErrorCode.NO_EDGE_MATCHED,
    ErrorCode.EDGE_TO_FAIL,
)
_ESCALATED = (
    ErrorCode.MODELS_FAILED,
    ErrorCode.REFUSED,
    ErrorCode.CONTEXT_OVERFLOW,
    ErrorCode.WORKSPACE_CONFLICT,
)
# Another whole tool loop is expensive, and seldom ends differently.
_RETRIED_IF_ASKED = (ErrorCode.MAX_TURNS,)
# A tool would fail in the same way again. An HTTP error that may pass has already been waited for.
_PERMANENT = (
    ErrorCode.HTTP_ERROR,
    ErrorCode.UNKNOWN_CONNECTION,
    ErrorCode.UNKNOWN_FILE,
    ErrorCode.UNREADABLE_FILE,
    ErrorCode.UNSUPPORTED_FILE,
    ErrorCode.AMBIGUOUS_CELL,
    ErrorCode.INVALID_CELL,
)


@dataclass(frozen=True)
class AttemptFailure:
    conflict: str
    code: str
    message: str
    on_fail: OnFail
    remedy: Remedy
    own_level_only: bool


@dataclass(frozen=True)
class RetryTarget:
    """The level that a retry of some failure would run again."""

    level: Level
    counters: AttemptCounters


@dataclass(frozen=True)
class NextAction:
    action: Literal["continue", "retry", "escalate", "exhausted", "stop"]
    failure: AttemptFailure
    why: str = ""
    """Why a conflict is `exhausted`, as the end of a sentence about its level."""


def cascade_of(level: Level) -> list[str]:
    return level.model_constraint.cascade if isinstance(level, LlmLevel) else []


def remedy_for(code: str) -> Remedy:
    return "retry" if code in _RETRIED else "escalate" if code in _ESCALATED else "none"


def output_failure(level: Level, code: str, message: str) -> AttemptFailure:
    remedy = remedy_for(code)
    call_failed = level.kind in ("tool", "http") and code != ErrorCode.OUTCOME_UNKNOWN
    if call_failed and (code in _PERMANENT or level.kind == "http"):
        remedy = "escalate"
    elif call_failed or code in _RETRIED_IF_ASKED:
        remedy = "retry" if level.asks_for_retries else "escalate"
    elif remedy == "retry" and not retries_output(level):
        remedy = "escalate"
    return AttemptFailure(NO_OUTPUT, code, message, level.on_fail, remedy, own_level_only=True)


def retries_output(level: Level) -> bool:
    """Whether an unusable output is retried. Children and sub-jobs have their own retries."""
    return level.kind not in ("aggregator", "scenario") or level.asks_for_retries


def verifier_failures(level: Level, reports: Mapping[str, VerifierReport]) -> list[AttemptFailure]:
    failures = []
    for use in level.verifiers:
        report = reports.get(use.key)
        if report is None or report.status in ("pass", "skipped"):
            continue
        ran = report.status == "fail"
        if ran and use.on_fail == "continue":
            continue
        what = f"verifier '{use.key}' {'failed' if ran else 'could not run'}"
        code = ErrorCode.VERIFIER_FAILED if ran else ErrorCode.VERIFIER_ERROR
        message = f"{what}: {report.message}" if report.message else what
        on_fail, is_intra = use.on_fail or level.on_fail, use.kind == "intra"
        remedy: Remedy = "retry" if ran else "none"
        failures.append(
            AttemptFailure(use.key, code, message, on_fail, remedy, own_level_only=is_intra)
        )
    return failures


def escalating_as(level: Level, failures: Sequence[AttemptFailure]) -> Level:
    """Return the level with the escalation that suits these failures.

    A level that checks another's work and gives no usable reply has found no fault in that work.
    So it moves up a tier itself, and the work is not done again on stronger models.
    """
    lifted = level.escalation_lifts
    is_checker = level.kind == "llm" and level.retry_from in lifted and level.retry_from != level.id
    if not is_checker or not all(failure.own_level_only for failure in failures):
        return level
    escalate_to = None if level.escalate_to in lifted else level.escalate_to
    return level.model_copy(update={"escalate_to": escalate_to, "escalation_lifts": [level.id]})


def next_action(
    level: Level,
    failures: Sequence[AttemptFailure],
    counters: AttemptCounters,
    target_of: Callable[[AttemptFailure], RetryTarget] | None = None,
    lifts: Callable[[RetryTarget], Lifts] = lambda _: Lifts(),
) -> NextAction:
    """Return the most severe action that any of the failures calls for, and update `counters`.

    `lifts` gives what an escalation would do for the level's `escalation_lifts`.
    """
    lines = [clip(f"Attempt {counters.attempts}: {f.message}", _LINE_CHARS) for f in failures]
    counters.history = [*counters.history, *lines][-_HISTORY_LINES:]
    own = RetryTarget(level, counters)
    targets = {f.conflict: target_of(f) if target_of else own for f in failures}
    failures = [_adjusted(level, failure, targets[failure.conflict]) for failure in failures]

    blocking = [failure for failure in failures if failure.on_fail != "continue"]
    if not blocking:
        return NextAction("continue", failures[0])
    can_take_over = level.escalate_to or (
        level.kind == "llm" and level.id in level.escalation_lifts
    )
    for failure in blocking:
        no_target = failure.remedy == "escalate" and not can_take_over
        if failure.on_fail == "abort" or failure.remedy == "none" or no_target:
            return NextAction("stop", failure)

    escalating = [f for f in blocking if _must_escalate(level, f, counters, targets[f.conflict])]
    for failure in escalating:
        target = targets[failure.conflict]
        if why := _why_exhausted(level, failure.conflict in counters.escalated, target, lifts):
            return NextAction("exhausted", failure, why)
    for failure in blocking:
        used = counters.retries.get(failure.conflict, 0)
        counters.retries[failure.conflict] = 0 if failure in escalating else used + 1
    counters.escalated += [failure.conflict for failure in escalating]
    return NextAction("escalate", escalating[0]) if escalating else NextAction("retry", blocking[0])


def _adjusted(level: Level, failure: AttemptFailure, target: RetryTarget) -> AttemptFailure:
    """Return the failure with what its retry could do: ask another model, or nothing new."""
    is_own = target.level is level
    if is_own and target.counters.untried and failure.remedy != "none":
        return replace(failure, on_fail="retry", remedy="retry")  # `on_fail` is for the last model.
    # Levels between an explicit `retry_from` and this one run again too.
    rewinds = not is_own and level.retry_from is not None
    gives_same_output = not (rewinds or is_worth_repeating(target.level))
    if failure.code == ErrorCode.VERIFIER_FAILED and gives_same_output:
        return replace(failure, remedy="escalate")
    return failure


def _must_escalate(
    level: Level, failure: AttemptFailure, counters: AttemptCounters, target: RetryTarget
) -> bool:
    if cascade_of(target.level):
        used_up = not target.counters.untried
    else:
        used_up = counters.retries.get(failure.conflict, 0) >= level.max_retries
    return used_up or failure.on_fail == "escalate" or failure.remedy == "escalate"


def _why_exhausted(
    level: Level, has_escalated: bool, target: RetryTarget, lifts: Callable[[RetryTarget], Lifts]
) -> str | None:
    if level.escalate_to and not has_escalated:
        return None
    if level.escalation_lifts:
        if (possible := lifts(target)).floors:
            return None
        if names := ", ".join(f"'{name}'" for name in possible.too_costly):
            return f"has too little budget left for a stronger tier at {names}"
        return "has no stronger tier left for its escalation_lifts"
    if has_escalated:
        return "has escalated once already"
    if cascade_of(target.level) and not target.counters.untried:
        return f"has no model left in the cascade of '{target.level.id}'"
    return None if target.counters.can_lift else "has nowhere to escalate to"


def final_error(level_name: str, next_step: NextAction, counters: AttemptCounters) -> Fault:
    failure = next_step.failure
    if next_step.action != "exhausted":
        return Fault(code=failure.code, message=f"Level '{level_name}': {failure.message}")
    # A truncated reply keeps its code, because its fix is a setting and not a better answer.
    code = (
        failure.code
        if failure.code == ErrorCode.REPLY_TRUNCATED
        else ErrorCode.ESCALATION_EXHAUSTED
    )
    what = f"Level '{level_name}' failed attempt {counters.attempts} and {next_step.why}"
    return Fault(code=code, message=f"{what}: {failure.message}")


def retry_feedback(failures: Sequence[AttemptFailure], answer: str | None) -> str:
    problems = "\n".join(f"- {clip(failure.message, _LINE_CHARS)}" for failure in failures)
    return f"{_quote(answer)}The previous attempt was not accepted. Put this right:\n{problems}"


def escalation_feedback(level: Level, counters: AttemptCounters, answer: str | None) -> str:
    history = "\n".join(f"- {line}" for line in counters.history)
    return f"{_quote(answer)}Level '{level.id}' could not be completed:\n{history}"


def _quote(answer: str | None) -> str:
    if not answer:
        return ""
    return f"<previous_attempt>\n{clip(answer, _ANSWER_CHARS)}\n</previous_attempt>\n\n"
