"""The core activities: a job's start and end, model calls, rendering, verifying and joining."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, Field

from cerebrum.catalog.entries import Model
from cerebrum.catalog.pricing import Usage
from cerebrum.payloads.base import Payload
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.events import EventData, HistoryCut
from cerebrum.payloads.job import Fault, JobResult, ScenarioStamp, Status
from cerebrum.payloads.knowledge import KnowledgeInventory
from cerebrum.payloads.messages import FilePart
from cerebrum.payloads.plan import Plan, PromptSpec
from cerebrum.payloads.provider_errors import ProviderError, ProviderErrorCode
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.state.job import ChildResult, JobRef, JobState
from cerebrum.payloads.state.levels import CutRequest, StageRecord, VerifierReport
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.payloads.workspace import Workspace
from cerebrum.spec.scenario import Effort, FanIn, JsonSchema, VerifierUse
from cerebrum.util.values import is_empty, is_none

DeferralReason = Literal["quota", "quota_too_small", "rate_limited", "unhealthy", "budget", "cap"]


class NewEvent(Payload):
    key: str
    """Unique in its run, so that storing a batch again is harmless."""
    type: str
    ts: datetime
    level_id: str | None
    data: dict[str, Any]
    stage: StageRecord | None = None

    @classmethod
    def of(cls, key: str, data: EventData, ts: datetime, level_id: str | None = None) -> Self:
        fields = data.model_dump(mode="json")
        return cls(key=key, type=data.type, ts=ts, level_id=level_id, data=fields)


class EventBatch(Payload):
    job_id: str
    events: list[NewEvent]
    status: Status
    spent: Amount


class ActivityRequest(Payload):
    job: JobRef
    plan_format: int = 1
    inline_bytes: int = INLINE_BYTES
    events: EventBatch | None = None
    """Pending events for this activity to store, which saves a separate activity."""


class Empty(Payload):
    pass


class OpenRequest(Payload):
    job_id: str
    scenario_id: str
    root_run: str
    arguments: list[str | None]
    """Each argument's JSON text, or None for one that is not JSON."""
    cron: bool = False
    started_by: str | None = None


class OpenResult(Payload):
    """A job that may run has `plan` and `state`. One that is recorded but refused has `refusal`."""

    job: JobRef
    plan: Plan | None = None
    state: JobState | None = None
    refusal: Fault | None = None


class OpenSubJobRequest(Payload):
    state: JobState
    scenario: ScenarioStamp


class EndRequest(Payload):
    job: JobRef
    events: EventBatch
    result: JobResult
    reply: Value | None = Field(None, exclude_if=is_none)
    """What a session's turn sent, if that is not its output."""


class EndResult(Payload):
    result: JobResult


class ToolUse(Payload):
    """A model's call of a tool."""

    name: str
    arguments: Value
    problem: str | None = None
    """Why the call cannot be made."""


class ToolOutput(Payload):
    value: Value
    is_error: bool = False
    preface: str | None = None
    """A line that the model reads before the value."""


class Conversation(Payload):
    """A tool loop so far."""

    ref: str
    """Its latest turn, which refers to the one before."""
    outputs: list[ToolOutput]
    """The results of that turn's tool calls."""


class FallbackOptions(BaseModel, frozen=True):
    """The alternatives that the fallback chain has to the model being called."""

    may_demote: bool
    """Whether another provider could go first if this one is failing."""
    last_resort: bool
    """Whether no other model is left, so this one is called even with a small output cap."""
    queue_s: float | None = None
    """How long the activity may queue at a throttled model. None ignores the pacing."""
    only_look: bool = False
    """Send nothing, and report when the model last answered."""


class CallRequest(ActivityRequest):
    level_id: str
    path: str
    wording: PromptSpec
    system: str | None
    scope: Scope
    model: Model
    reply_schema: JsonSchema | None
    enforce_schema: bool
    verdict_tested: bool = False
    """Whether an edge tests the verdict. If so, a reply with an unreadable one is unusable."""
    effort: Effort | None
    max_output_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    stop: list[str] = []
    ceiling: Amount
    """The most that all sends under `path` may cost together."""
    sent_before: bool
    timeout_s: float | None
    standing: FallbackOptions
    tools: list[str] = []
    files: list[FilePart] = Field([], exclude_if=is_empty)
    history: Value | None = Field(None, exclude_if=is_none)
    """The earlier turns, if the level takes them."""
    history_budget: Amount | None = Field(None, exclude_if=is_none)
    """Set with `history`: what is reserved for this send, which the turns are cut to."""
    conversation: Conversation | None = None
    abandoned: list[Conversation] = []
    """The loops of models that are gone, whose work this call takes over."""
    next_path: str | None = None
    """The next turn's path, where a retry looks to see whether the earlier job restarted."""
    shortenings: int = 0
    """How often to shorten `conversation`, because the provider found it too long."""
    count_input: bool = False
    """Whether to ask the provider to count the prompt, if the usual bound is too costly."""
    cut_requests: list[CutRequest] = []
    level_cap: int | None = None
    """The level's own `max_output_tokens`."""
    waited_for_cap: bool = False
    """Whether it was turned away before, from a full queue of its tenant's calls."""


class AttachRequest(ActivityRequest):
    path: str
    scope: Scope


class AttachResult(Payload):
    files: list[FilePart]


class Deferral(Payload):
    """Why a model was not tried just now."""

    reason: DeferralReason
    wait_s: float
    answered_s_ago: float | None = None
    """When the throttled model last answered any job, if that is known."""
    final: bool = False
    """In a replay: the recorded job gave up waiting here."""


class Charge(Payload):
    """What one send cost."""

    model: str
    amount: Amount
    usage: Usage | None
    effort: Effort | None


class CallFailure(Payload):
    fault: ProviderErrorCode
    message: str
    retry_after_s: float | None = None
    fitting_cap: int | None = Field(None, exclude_if=is_none)
    reasoning_tokens: int = Field(0, exclude_if=is_empty)
    """How much of a cut reply was reasoning. An estimate, if the provider did not say."""
    lowered_cap: int = Field(0, exclude_if=is_empty)
    """The output cap that a reply was cut at, if a tenant's cap had lowered it."""

    @classmethod
    def of(cls, error: ProviderError) -> Self:
        return cls(
            fault=error.fault,
            message=error.message,
            retry_after_s=error.retry_after_s,
            fitting_cap=error.fitting_cap,
        )


class Overflow(Payload):
    """What is known of a request that was too large."""

    cap: int
    may_exceed_context: bool
    """Whether its prompt and cap together could be more than the catalog's context."""
    next_to_cut: Literal["old", "latest"] | None
    """Which tool results shortening it would cut."""


class CapRefusal(Payload):
    """A call was not sent because of its tenant's caps."""

    message: str | None = None
    """Why it cannot fit. With none, it is to be made again after `wait_s`."""
    wait_s: float = 0.0


class CallResult(Payload):
    """With no `output`, `failure` or `deferral`, it did not fit its ceiling and was not sent."""

    charges: list[Charge]
    """Every send under the path so far, oldest first."""
    model: str | None = None
    output: Value | None = None
    unusable: str | None = None
    """Why `output` is not what the level asked for."""
    uses: list[ToolUse] = []
    conversation: str | None = None
    """Set with `uses`: the reference that the next turn continues from."""
    history_cut: HistoryCut | None = Field(None, exclude_if=is_none)
    failure: CallFailure | None = None
    cut: CutRequest | None = None
    """Set with a `reply_truncated` failure, unless a retry reused that from an earlier job."""
    overflow: Overflow | None = None
    restarted_here: bool = False
    """In a retry: the earlier job lost its model at this turn, and went on with another."""
    deferral: Deferral | None = None
    cap_refusal: CapRefusal | None = None
    input_bound: int = 0
    skip_wait: bool = False
    """Whether the next try can follow at once, as in a replay, where waiting changes nothing."""


class PrepareModelRequest(ActivityRequest):
    model: Model


class PrepareModelResult(Payload):
    failure: CallFailure | None = None


class JournalRequest(ActivityRequest):
    path: str


class Charges(Payload):
    charges: list[Charge]


class Spent(Payload):
    amount: Amount
    estimated_usd: float = 0.0


class RenderRequest(ActivityRequest):
    wording: PromptSpec | None = None
    scope: Scope
    inputs: dict[str, Any] = {}
    inputs_schema: JsonSchema | None = None
    escapes: dict[str, Literal["url", "xml"]] = Field({}, exclude_if=is_empty)
    """The `inputs` whose templates escape each value that they print."""


class RenderResult(Payload):
    prompt: Value
    inputs: Value


class FilesRequest(ActivityRequest):
    """A request for an activity that may use the workspace and run its code."""

    workspace: Workspace | None = None
    network: bool = False
    may_run_unsandboxed: bool = False
    timeout_s: float | None = None


class VerifyRequest(FilesRequest):
    level_id: str
    use: VerifierUse
    subject: Value | None
    scope: Scope
    passages: Value | None = None


class JoinRequest(ActivityRequest):
    fan_in: FanIn
    children: list[ChildResult]
    items: Value | None = None
    """Set if a child failed under a `for_each`, so that its entry can name its item."""


class LookUpRequest(ActivityRequest):
    scope: Scope
    conditions: list[str] = []
    strict: bool = False
    paths: str | dict[str, str] | None = None


class LookUpResult(Payload):
    truths: list[bool] = []
    value: Value | None = None
    length: int | None = None
    """Set if the value is a list."""


Request = TypeVar("Request", bound=Payload)
Result = TypeVar("Result", bound=Payload)


@dataclass(frozen=True)
class ActivityDef(Generic[Request, Result]):
    """An activity's name, with the types of its request and result."""

    name: str
    request: type[Request]
    result: type[Result]
    queue: str | None = None
    """Its task queue, if that is not the workflow's."""


OPEN_JOB = ActivityDef("open_job", OpenRequest, OpenResult)
OPEN_SUB_JOB = ActivityDef("open_sub_job", OpenSubJobRequest, KnowledgeInventory)
CHECK_ID = ActivityDef("check_id", ActivityRequest, Empty)
RECORD_EVENTS = ActivityDef("record_events", EventBatch, Empty)
END_JOB = ActivityDef("end_job", EndRequest, EndResult)
PREPARE_MODEL = ActivityDef("prepare_model", PrepareModelRequest, PrepareModelResult)
MEASURE_FILES = ActivityDef("measure_files", AttachRequest, AttachResult)
CALL_MODEL = ActivityDef("call_model", CallRequest, CallResult)
READ_CHARGES = ActivityDef("read_charges", JournalRequest, Charges)
READ_SPENT = ActivityDef("read_spent", JournalRequest, Spent)
RENDER = ActivityDef("render", RenderRequest, RenderResult)
VERIFY = ActivityDef("verify", VerifyRequest, VerifierReport)
JOIN = ActivityDef("join", JoinRequest, Value)
LOOK_UP = ActivityDef("look_up", LookUpRequest, LookUpResult)
