"""What is recorded about a level: its outcome, counters, verifier reports and stage."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from cerebrum.catalog.entries import Tier
from cerebrum.errors import ErrorCode
from cerebrum.payloads.base import Payload
from cerebrum.payloads.events import LevelFinished, LevelStarted
from cerebrum.payloads.job import Children, Decided, Fault, LevelSummary
from cerebrum.payloads.value import FAIL, Value
from cerebrum.payloads.workspace import WorkingFiles
from cerebrum.spec.replies.verdict_text import is_failing
from cerebrum.spec.scenario import Effort
from cerebrum.spec.skipped import SKIPPED
from cerebrum.util.values import is_empty, is_none

SkipReason = Literal["when", "dependency"]
OutcomeReason = Literal["verdict", "rejected", "error", "no_answer", SkipReason]


class LevelOutcome(Payload, frozen=True):
    """Whether a level passed, failed or was skipped, and why.

    The reasons:
    - `verdict`: it ran to its end with a failing verdict. Only this one has no `error`.
    - `rejected`: a person rejected it.
    - `error`: its output was unusable, or a verifier failed.
    - `no_answer`: its model or tool never answered.
    - `when`: it was skipped, because its condition was false.
    - `dependency`: it was skipped, because a level that it needs failed.
    """

    status: Literal["passed", "failed", "skipped"]
    reason: OutcomeReason | None = Field(None, exclude_if=is_none)
    error: Fault | None = Field(None, exclude_if=is_none)

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def skipped(self) -> bool:
        return self.status == "skipped"

    @property
    def skip_reason(self) -> SkipReason | None:
        return self.reason if self.reason == "when" or self.reason == "dependency" else None


PASSED = LevelOutcome(status="passed")
FAILED_VERDICT = LevelOutcome(status="failed", reason="verdict")


def rejection(label: str, by: str | None, comment: str | None) -> Fault:
    who, why = f" by {by}" if by else "", f": {comment}" if comment else "."
    return Fault(code=ErrorCode.REJECTED, message=f"Gate '{label}' was rejected{who}{why}")


def _infer_outcome(record: dict[str, Any]) -> LevelOutcome:
    """Return the outcome of a record that has none, such as one that version 0.1.0 stored."""
    if record["decision"] == "rejected":
        data = record["output"].data if record["output"] else {}
        error = rejection(record["id"], data.get("by"), data.get("comment"))
        return LevelOutcome(status="failed", reason="rejected", error=error)
    return FAILED_VERDICT if is_failing(record["verdict"]) else PASSED


class SuiteChanges(Payload):
    """Changes to a project's existing tests, which a person must accept."""

    summary: str
    diff: str
    digests: list[str]
    """One per change, so that an accepted change is not asked about again."""


class VerifierReport(Payload):
    """A verifier's result. If it could not run: `error`, or `skipped` for an `optional` one."""

    status: Literal["pass", "fail", "error", "skipped"]
    score: float = 0.0
    message: str = ""
    findings: list[Any] = []
    # Left out when empty, because a report becomes part of a `verify` level's output.
    unconfirmed: SuiteChanges | None = Field(None, exclude_if=is_none)


class LevelRecord(Payload):
    """The result of a level's latest attempt."""

    id: str
    verdict: str
    attempts: int
    visits: int
    output: Value | None = None
    confidence: float | None = None
    scores: dict[str, float] = {}
    score: float | None = None
    decision: Decided | None = None
    model: str | None = None
    commit: str | None = None
    """The workspace commit that its verifiers checked."""
    children: Children | None = None
    warnings: list[Fault] = []
    outcome: LevelOutcome = Field(default_factory=_infer_outcome)

    def fail(self, reason: OutcomeReason, error: Fault | None = None) -> None:
        self.verdict, self.outcome = FAIL, LevelOutcome(status="failed", reason=reason, error=error)

    def summary(self) -> LevelSummary:
        return LevelSummary.model_validate(self, from_attributes=True)

    def started_event(self, kind: str) -> LevelStarted:
        return LevelStarted(kind=kind, visit=self.visits, attempt=self.attempts)

    def finished_event(self, error: Fault | None = None, *, reused: bool = False) -> LevelFinished:
        return LevelFinished(
            **self.model_dump(include={"verdict", "confidence", "score", "model", "children"}),
            visit=self.visits,
            attempt=self.attempts,
            output=self.output.public() if self.output else None,
            output_ref=self.output.ref if self.output else None,
            error=error,
            reused=reused,
            skipped=self.outcome.skip_reason if self.verdict == SKIPPED else None,
        )


class CutRequest(Payload):
    """A request whose reply was cut at its output cap."""

    fingerprint: str
    cap: int
    effort: Effort | None
    reasoning_tokens: int
    message: str


class CutHistory(BaseModel):
    """What a level has learnt from one model's cut replies."""

    room: int = 0
    """The least room for reasoning to give it."""
    effort: Effort | None = None
    """An effort that replaces the level's."""
    requests: list[CutRequest] = []
    """The latest ones, which are not sent again."""


class AttemptCounters(BaseModel):
    """One level's counters of visits, attempts, retries and escalations."""

    visits: int = 0
    attempts: int = 0
    began: datetime | None = None
    """When the latest attempt began, so that `timeout_s` survives continue-as-new."""
    retries: dict[str, int] = {}
    escalated: list[str] = []
    """The conflicts that have escalated, in the whole job."""
    history: list[str] = []
    lift: int = 0
    """How many tiers escalation has raised this level by, for the rest of the job."""
    can_lift: bool = False
    """Whether its latest attempt left a stronger tier untried."""
    model: str | None = Field(None, exclude_if=is_empty)
    """The model that took its latest attempt, even if that ended with no output."""
    untried: list[str] = Field([], exclude_if=is_empty)
    """The usable models that are left of its cascade. With none, an attempt starts at the first."""
    tiers: dict[str, Tier] = Field({}, exclude_if=is_empty)
    """The highest tier on which it, or each `llm` level inside it, has run."""
    floors: dict[str, Tier] = Field({}, exclude_if=is_empty)
    """The tiers to which its escalations have lifted `llm` levels, for the rest of the job."""
    has_answered: bool = False
    """Whether any attempt gave an answer, usable or not."""
    spaces_retries: bool = False
    """Whether a `tool` level pauses before its next attempt."""
    gave_up_waiting: bool = False
    """Whether a `tool` level has used up its `patience_s` in this visit."""
    may_repeat: bool = Field(False, exclude_if=is_empty)
    """Whether a person has agreed that the next attempt sends its write again."""
    reused_wait: bool = Field(False, exclude_if=is_empty)
    """Whether the latest attempt of a `wait` level took its result from an earlier job."""
    failed_item: str | None = None
    """A failed `for_each` child or sub-job level. Those have no `LevelRecord` in this job."""
    cuts: dict[str, CutHistory] = Field({}, exclude_if=is_empty)
    """By model id."""

    def start_visit(self) -> None:
        self.visits += 1
        self.attempts = 0
        self.retries = {}
        self.history = []


class Jump(Payload):
    """A retry or an escalation that leads to another level."""

    to: str
    feedback: str
    is_retry: bool


class StageRecord(Payload):
    """A finished run of a top-level level, stored so that a fork or a retry can reuse it."""

    number: int
    """Its position in the job, from 0. After a reset, it replaces those from that number on."""
    plan_format: int = 1
    digest: str
    record: LevelRecord
    children: list[LevelRecord] = []
    tally: AttemptCounters
    files: WorkingFiles
    jump: Jump | None = None
    budget: dict[str, int | float] = {}
    """The budget that its edges read, so that a fork, with nothing spent, takes the same edge."""
