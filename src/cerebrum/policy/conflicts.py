"""What happens when a level fails: retry, escalate, go on, or stop."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from cerebrum.payloads.job import Fault
from cerebrum.payloads.report import Report
from cerebrum.spec.scenario import Level, OnFail
from cerebrum.text import clip

# The conflict of a level that produced nothing usable. No verifier can have this id.
NO_OUTPUT = "(output)"
_HISTORY_LINES = 8
_LINE_CHARS = 2_000
_ANSWER_CHARS = 6_000

Remedy = Literal["retry", "escalate", "none"]
"""The first thing that could mend a failure: another attempt, another level, or nothing."""

_RETRIED = (
    "unusable_reply",
    "reply_truncated",
    "level_timeout",
    "children_failed",
    # The ways in which a sub-job's answers can fall short.
    "escalation_exhausted",
    "verifier_failed",
    "no_edge_matched",
    "edge_to_fail",
)
_ESCALATED = ("models_failed", "refused", "context_overflow", "workspace_conflict")
# Another whole loop is dear, and seldom ends differently.
_RETRIED_IF_ASKED = ("max_turns",)


@dataclass(frozen=True)
class Failure:
    conflict: str
    code: str
    message: str
    on_fail: OnFail
    remedy: Remedy
    own_level_only: bool


class Tally(BaseModel):
    """One level's counts."""

    visits: int = 0
    attempts: int = 0
    began: datetime | None = None
    """When the latest attempt did, so that its timeout_s outlives a Temporal run."""
    retries: dict[str, int] = {}
    escalated: list[str] = []
    """The conflicts that have escalated, in the whole job."""
    history: list[str] = []
    lift: int = 0
    """How many tiers escalation has raised this level by, for the rest of the job."""
    can_lift: bool = False
    """Whether its latest attempt left a stronger tier untried."""
    has_answered: bool = False
    """Whether any attempt gave something to judge, usable or not."""
    spaces_retries: bool = False
    """Whether a `tool` level pauses before its next attempt."""
    gave_up_waiting: bool = False
    """Whether a `tool` level has spent its patience in this visit."""
    failed_item: str | None = None
    """A `for_each` child or a sub-job's level that ended in FAIL. Those leave no record here."""

    def start_visit(self) -> None:
        self.visits += 1
        self.attempts = 0
        self.retries = {}
        self.history = []


@dataclass(frozen=True)
class Response:
    action: Literal["go_on", "retry", "escalate", "exhausted", "stop"]
    failure: Failure


def remedy_for(code: str) -> Remedy:
    return "retry" if code in _RETRIED else "escalate" if code in _ESCALATED else "none"


def no_output(level: Level, code: str, message: str) -> Failure:
    remedy = remedy_for(code)
    if code in _RETRIED_IF_ASKED or (level.kind == "tool" and code != "outcome_unknown"):
        remedy = "retry" if level.asks_for_retries else "escalate"
    elif remedy == "retry" and not retries_output(level):
        remedy = "escalate"
    return Failure(NO_OUTPUT, code, message, level.on_fail, remedy, own_level_only=True)


def retries_output(level: Level) -> bool:
    """Children and sub-jobs have had their own retries, which more would multiply."""
    return level.kind not in ("aggregator", "scenario") or level.asks_for_retries


def verifier_failures(level: Level, reports: Mapping[str, Report]) -> list[Failure]:
    failures = []
    for use in level.verifiers:
        report = reports.get(use.key)
        if report is None or report.status in ("pass", "skipped"):
            continue
        ran = report.status == "fail"
        if ran and use.on_fail == "continue":
            continue
        what = f"verifier '{use.key}' {'failed' if ran else 'could not run'}"
        failures.append(
            Failure(
                conflict=use.key,
                code="verifier_failed" if ran else "verifier_error",
                message=f"{what}: {report.message}" if report.message else what,
                on_fail=use.on_fail or level.on_fail,
                remedy="retry" if ran else "none",
                own_level_only=use.kind == "intra",
            )
        )
    return failures


def respond(
    level: Level,
    failures: Sequence[Failure],
    tally: Tally,
    can_lift: Callable[[Failure], bool] = lambda _: False,
) -> Response:
    """Answer an attempt's failures with the gravest action that any calls for, and count it."""
    tally.history += [clip(f"Attempt {tally.attempts}: {f.message}", _LINE_CHARS) for f in failures]
    del tally.history[:-_HISTORY_LINES]

    live = [failure for failure in failures if failure.on_fail != "continue"]
    if not live:
        return Response("go_on", failures[0])
    for failure in live:
        nowhere = failure.remedy == "escalate" and level.escalate_to is None
        if failure.on_fail == "abort" or failure.remedy == "none" or nowhere:
            return Response("stop", failure)

    rising = [failure for failure in live if _must_escalate(level, failure, tally)]
    for failure in rising:
        if failure.conflict in tally.escalated or not (level.escalate_to or can_lift(failure)):
            return Response("exhausted", failure)
    for failure in live:
        used = tally.retries.get(failure.conflict, 0)
        tally.retries[failure.conflict] = 0 if failure in rising else used + 1
    tally.escalated += [failure.conflict for failure in rising]
    return Response("escalate", rising[0]) if rising else Response("retry", live[0])


def _must_escalate(level: Level, failure: Failure, tally: Tally) -> bool:
    used_up = tally.retries.get(failure.conflict, 0) >= level.max_retries
    return used_up or failure.on_fail == "escalate" or failure.remedy == "escalate"


def final_error(level_name: str, response: Response, tally: Tally) -> Fault:
    failure = response.failure
    if response.action != "exhausted":
        return Fault(code=failure.code, message=f"Level '{level_name}': {failure.message}")
    why = (
        "has escalated once already"
        if failure.conflict in tally.escalated
        else "has nowhere to escalate to"
    )
    # A cut reply keeps its code, because its fix is a setting and not a better answer.
    code = failure.code if failure.code == "reply_truncated" else "escalation_exhausted"
    what = f"Level '{level_name}' failed attempt {tally.attempts} and {why}"
    return Fault(code=code, message=f"{what}: {failure.message}")


def retry_feedback(failures: Sequence[Failure], answer: str | None) -> str:
    problems = "\n".join(f"- {clip(failure.message, _LINE_CHARS)}" for failure in failures)
    return f"{_quoted(answer)}The previous attempt was not accepted. Put this right:\n{problems}"


def escalation_feedback(level: Level, tally: Tally, answer: str | None) -> str:
    history = "\n".join(f"- {line}" for line in tally.history)
    return f"{_quoted(answer)}Level '{level.id}' could not be completed:\n{history}"


def _quoted(answer: str | None) -> str:
    if not answer:
        return ""
    return f"<previous_attempt>\n{clip(answer, _ANSWER_CHARS)}\n</previous_attempt>\n\n"
