"""The audit trail: one model for the `data` of each type of event."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from cerebrum.catalog.entries import Tier
from cerebrum.catalog.pricing import Usage
from cerebrum.payloads import job
from cerebrum.payloads.caps import SpendCap
from cerebrum.payloads.event import Event as Event
from cerebrum.payloads.job import Fault, ScenarioStamp, Status
from cerebrum.spec.scenario import Budget, Compute, Effort, Role
from cerebrum.util.values import is_empty, is_none


class EventData(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)
    type: ClassVar[str]


class LevelEvent(EventData):
    item: int | None = None
    """The item's position, under a `for_each`."""
    indexes: list[int] = Field([], exclude_if=is_empty)
    """Its position in each `for_each` around it, outermost first. The last is `item`."""


class ScenarioStarted(EventData):
    """The job was accepted, and its plan is fixed."""

    type = "scenario_started"
    scenario: ScenarioStamp
    tenant: str
    compute: Compute
    budget: Budget
    forked_from: job.Fork | None = None
    retry_of: str | None = None


class ScenarioFinished(EventData):
    """The job succeeded."""

    type = "scenario_finished"
    scenario: ScenarioStamp
    status: Status


class ScenarioFailed(EventData):
    """The job ended in any other way."""

    type = "scenario_failed"
    scenario: ScenarioStamp
    status: Status
    error: Fault


class Final(job.JobResult, EventData):
    """The job's result, whatever its status."""

    type = "final"


class NodeFinished(EventData):
    """The context step ended. It is `ok` unless a retrieval failed, even with no `sources`."""

    type = "node_finished"
    node: Literal["context"] = "context"
    ok: bool
    retrieval_degraded: bool
    retrieval_failures: list[str]
    messages: list[str]
    sources: list[str]


class LevelStarted(LevelEvent):
    """An attempt at a level began."""

    type = "level_started"
    kind: str
    visit: int
    attempt: int


class LevelFinished(LevelEvent):
    """An attempt at a level ended, verifiers included, or a fork or a retry `reused` it."""

    type = "level_finished"
    visit: int
    attempt: int
    verdict: str
    confidence: float | None
    score: float | None
    model: str | None
    output: Any
    output_ref: str | None
    error: Fault | None
    children: job.Children | None = None
    reused: bool = False
    skipped: Literal["when", "dependency"] | None = Field(None, exclude_if=is_empty)
    """Why it was skipped. It then has the verdict `SKIPPED`, and no `level_started`."""


class LevelRetried(LevelEvent):
    """A conflict is being retried."""

    type = "level_retried"
    conflict: str
    retry: int
    retry_from: str
    message: str
    next_model: str | None = Field(None, exclude_if=is_empty)
    """The model whose turn it is, if `retry_from` has a cascade."""


CascadeOutcome = Literal["passed", "failed", "no_answer"]


class CascadeStep(LevelEvent):
    """A cascade of several models reached one, whose answer `passed` or `failed`, or gave none."""

    type = "cascade_step"
    cascade: list[str]
    model: str
    outcome: CascadeOutcome


class LevelEscalated(LevelEvent):
    """A conflict moved up: to another level, or to a stronger tier at the level `to`."""

    type = "level_escalated"
    conflict: str
    to: str
    stronger_tier: bool
    message: str
    lifted: dict[str, Tier] = Field({}, exclude_if=is_empty)
    """The lowest tier from now on of each level that `escalation_lifts` moved up."""


class VerifierStarted(LevelEvent):
    """A verifier began."""

    type = "verifier_started"
    verifier: str
    kind: str


class VerifierFinished(LevelEvent):
    """A verifier ended, or was cancelled by another's failure. A judge names its `rubric`."""

    type = "verifier_finished"
    verifier: str
    status: Literal["pass", "fail", "error", "skipped", "cancelled"]
    score: float | None = None
    message: str = ""
    rubric: str | None = None
    model: str | None = None


class EdgeTaken(EventData):
    """An edge was taken."""

    type = "gate_decision"
    source: str = Field(serialization_alias="from")
    to: str
    when: str | None


class RoutingDecision(LevelEvent):
    """The models that a level will try, in order, and why others were left out."""

    type = "routing_decision"
    role: Role
    compute: Compute
    band: Tier
    candidates: list[str]
    excluded: dict[str, str]
    note: str | None
    """Set when the band had no model and another tier is used."""


class ModelFallback(LevelEvent):
    """A model gave no answer, and the next is being tried. `to` is empty if none is left."""

    type = "model_fallback"
    source: str = Field(serialization_alias="from")
    to: str
    reason: str
    message: str


class OutageWait(EventData):
    """The outages that the job is waiting out have changed. With none left, it goes on."""

    type = "outage_wait"
    waiting_for: list[str]


class ApprovalRequested(job.Gate, EventData):
    """A gate opened."""

    type = "approval_requested"
    step: str | None = None
    """Where in the job it opened. A retry uses this to find the decision."""
    context: job.GateContext | None = None
    """Its deadline, what a rejection does, and where its evidence is."""


class ApprovalDecided(EventData):
    """A gate closed. It is `withdrawn` if its level was stopped first, and `reused` by a retry."""

    type = "approval_decided"
    gate_id: str
    decision: job.Decided | Literal["withdrawn"]
    by: str | None = None
    comment: str | None = None
    text: str | None = None
    timed_out: bool = False
    reused: bool = False
    values: dict[str, Any] | None = Field(None, exclude_if=is_none)
    """The form's values as they were approved."""
    values_ref: str | None = Field(None, exclude_if=is_none)
    """Where those are, when they are too large to include."""


class DecisionRefused(EventData):
    """A decision changed nothing."""

    type = "decision_refused"
    code: str
    message: str
    by: str | None
    open_gates: list[str]


class WaitStarted(LevelEvent):
    """A `wait` began: for an `event`, until a `deadline`, or both."""

    type = "wait_started"
    wait_id: str
    step: str
    """Where in the job it is. A retry uses this to find how it ended."""
    event: str | None
    seconds: float | None = None
    """The level's `seconds`, as rendered."""
    until: datetime | None = None
    """The level's `until`, as rendered."""
    deadline: datetime | None
    description: str


class WaitFinished(LevelEvent):
    """A `wait` ended. It is `withdrawn` if its level was stopped first, and `reused` by a retry."""

    type = "wait_finished"
    wait_id: str
    step: str
    event: str | None
    output: Any = None
    output_ref: str | None = None
    timed_out: bool = False
    event_number: int | None = None
    """The `number` of the event that it took."""
    withdrawn: bool = False
    reused: bool = False


class EventReceived(EventData):
    """An event was sent to the job. `output` is that of the `wait` that takes it."""

    type = "event_received"
    number: int
    name: str
    id: str | None
    output: Any
    output_ref: str | None


class EventRefused(EventData):
    """An event changed nothing: it was malformed, a repeat, or one too many."""

    type = "event_refused"
    code: str
    message: str


class TurnWaiting(EventData):
    """The job waits for `job_id`, the turn just ahead of it in its session."""

    type = "turn_waiting"
    job_id: str
    waiting_for: list[str]


class TurnStarted(EventData):
    """The job's turn in its session began, with `history_turns` earlier ones as its history."""

    type = "turn_started"
    number: int
    history_turns: int
    reads_history: bool
    """Whether any level has `history: true`, or a template that reads `history`."""


class HistoryCut(LevelEvent):
    """A call was sent without its oldest earlier turns, to fit the context or the budget."""

    type = "history_cut"
    model: str
    reason: Literal["context", "budget"]
    kept: int
    left_out: int


class AskUser(LevelEvent):
    """A level has a question. The gate that takes the answer opens next."""

    type = "ask_user"
    gate_id: str
    question: str


class FileCreated(LevelEvent):
    """A tool wrote a file, new or not."""

    type = "file_created"
    path: str
    change: Literal["created", "modified"]
    tool: str
    commit: str


class EffectSimulated(EventData):
    """In an experiment, a gate, a wait or an effect was not really run."""

    type = "effect_simulated"
    message: str


class VercelDeployed(EventData):
    """A deployment is ready, or was triggered by a hook that gives no way to follow it."""

    type = "vercel_deployed"
    id: str | None
    url: str | None
    state: str
    commit: str


class PullRequestOpened(EventData):
    """The job's commit was pushed to a new pull request, or to the one that its branch had."""

    type = "pull_request_opened"
    url: str
    number: int
    branch: str
    commit: str


class BudgetConsumed(LevelEvent):
    """A call or a `sub_job` was charged. It is `estimated` if its outcome is unknown."""

    type = "budget_consumed"
    model: str | None = None
    sub_job: str | None = None
    effort: Effort | None = None
    usage: Usage | None = None
    reasoning_tokens: int | None = None
    estimated: bool = False
    cost_usd: float = 0.0
    tokens: int = 0
    total_cost_usd: float = 0.0
    total_tokens: int = 0


class BudgetExceeded(EventData):
    """A limit of the budget, or the tenant's `cap`, stopped the job."""

    type = "budget_exceeded"
    limit: Literal["max_cost_usd", "max_tokens", "max_duration_s", "cap"]
    message: str


class CapWarning(SpendCap, EventData):
    """The tenant has spent 80% of a cap. One of its jobs gets this, once in each period."""

    type = "cap_warning"
    tenant: str
    message: str
