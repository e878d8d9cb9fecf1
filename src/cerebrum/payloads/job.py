"""A job's public input and result types."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from cerebrum import limits
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.workspace import Workspace
from cerebrum.spec.strict_model import Compute, Dollars, Seconds, StrictModel
from cerebrum.util.values import is_empty, is_none

Status = Literal[
    "running", "waiting", "succeeded", "failed", "rejected", "budget_exceeded", "cancelled"
]
UNFINISHED: tuple[Status, ...] = ("running", "waiting")

Choice = Literal["approve", "reject", "answer"]
Decided = Literal["approved", "rejected", "answered"]

_Label = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_CHARS)]
_DecisionText = Annotated[str, Field(max_length=limits.MAX_DECISION_CHARS)]


class BudgetLimits(StrictModel):
    max_cost_usd: Dollars | None = None
    max_tokens: int | None = Field(None, gt=0)
    max_duration_s: Seconds | None = None


class Project(StrictModel):
    name: str | None = None
    repo: str | None = None
    ref: str | None = None
    scaffold: str | None = None
    deploy: bool | None = None
    pull_request: bool | None = Field(None, exclude_if=is_none)
    """Push the job's branch and open a pull request, once the checks have passed."""
    review_comments: bool | None = Field(None, exclude_if=is_none)
    """Add the review comments on the pull request of the branch `ref` to the prompt."""


class Turn(StrictModel):
    """An earlier turn of a conversation."""

    prompt: str
    """What the user said."""
    output: Any = None
    """The reply. None if there was none."""


class JobInput(StrictModel):
    prompt: str
    """The request."""
    inputs: dict[str, Any] = {}
    """Checked against the scenario's `inputs` schema, which also fills in defaults."""
    tenant: _Label = "default"
    """Whose rules, facts and overrides it gets, and who can see it over HTTP."""
    compute: Compute = "cheap"
    """`free`, `cheap` or `frontier`."""
    budget: BudgetLimits = BudgetLimits()
    """Any of the scenario's three limits. A value above the scenario's has no effect."""
    project: Project | None = None
    """`{name, repo, ref, scaffold, deploy, pull_request, review_comments}`: the job's workspace."""
    files: list[_Label] = Field([], max_length=limits.MAX_JOB_FILES, exclude_if=is_empty)
    """The ids of files that the tenant has added."""
    session: _Label | None = Field(None, exclude_if=is_empty)
    """The key of a conversation within the tenant. The job is its next turn."""
    history: list[Turn] = Field([], exclude_if=is_empty)
    """Earlier turns that the caller has kept itself. They go before the session's."""
    labels: dict[_Label, _Label] = Field({}, max_length=limits.MAX_LABELS, exclude_if=is_empty)
    """Keys and values that the job can be found by."""


class Fork(StrictModel):
    job_id: str
    level: str


class StartEnvelope(StrictModel):
    """A job's input, when the client has first stored part of it in Postgres."""

    input: JobInput | None = None
    input_ref: str | None = None
    bundle_ref: str | None = None
    fork: Fork | None = None
    retry: str | None = None
    """The id of the job to retry."""


class GateDecision(StrictModel):
    """The body of the `decide` update. A signal's name stands for `decision`."""

    decision: Choice
    gate_id: _DecisionText | None = None
    by: _Label | None = None
    comment: _DecisionText | None = None
    text: _DecisionText | None = None
    values: dict[str, Any] | None = None
    """For a gate with a form: the fields to change. The others keep their proposed values."""
    unset: list[str] | None = None
    """The paths of optional fields to leave without a value."""
    roles: list[str] | None = None
    """The decider's roles, over HTTP or Slack. None for an operator, who may decide any gate."""


class Fault(BaseModel):
    code: str
    message: str


class Receipt(BaseModel):
    """What the `decide` update returns."""

    accepted: bool
    gate_id: str | None = None
    refusal: Fault | None = None
    fields: dict[str, str] = Field({}, exclude_if=is_empty)
    """If the form's values were refused: what is wrong, by the path of each field."""


class Gate(BaseModel):
    gate_id: str
    kind: Literal["level", "question", "tool", "confirmation"] = "level"
    prompt: str
    prompt_ref: str | None = None
    """Where the whole prompt is, when `prompt` is only its start."""
    approver_role: str | None = None
    options: list[str] | None = None
    form: dict[str, Any] | None = Field(None, exclude_if=is_none)
    """The JSON Schema of the fields that a person can edit."""
    values: dict[str, Any] | None = Field(None, exclude_if=is_none)
    """The values that the job proposes for the form."""
    values_ref: str | None = Field(None, exclude_if=is_none)
    """Where the proposed values are, when they are too large to include."""

    @property
    def takes_answers(self) -> bool:
        return self.options is not None or (self.approver_role is None and self.kind != "tool")

    @property
    def needs_answer(self) -> bool:
        """Whether a bare approval would let the job go on without what it asked for."""
        return self.kind == "question" or bool(self.options)


Rejecting = Literal[
    "ends_job", "ends_batch", "fails_item", "fails_level", "follows_edge", "tells_model"
]


class GateContext(BaseModel):
    """What a person needs to know beside a gate's question."""

    job_id: str
    """The job or sub-job that asks."""
    on_reject: Rejecting
    """What a rejection does."""
    deadline: datetime | None = Field(None, exclude_if=is_none)
    on_timeout: Literal["reject", "approve"] | None = Field(None, exclude_if=is_none)
    """The decision at the deadline."""
    files: list[JobFile] = Field([], exclude_if=is_empty)
    """The first of the job's files that the question is about."""
    more_files: int = Field(0, exclude_if=is_empty)
    verified_levels: list[str] = Field([], exclude_if=is_empty)
    """The levels whose verifiers' findings bear on the question."""
    indexes: list[int] = Field([], exclude_if=is_empty)
    """The item's position in each `for_each` around the gate."""


class ScenarioStamp(BaseModel):
    id: str
    version: str | None = None
    checksum: str | None = None
    effective_checksum: str | None = None


class Children(BaseModel):
    """An aggregator's children, over all its items. One that `failed` gave no output."""

    total: int
    failed: int = 0
    skipped: int = 0


class LevelSummary(BaseModel):
    id: str
    verdict: str
    attempts: int
    visits: int
    model: str | None = None
    children: Children | None = Field(None, exclude_if=is_none)


class JobResult(BaseModel):
    job_id: str
    status: Status
    output: Any = None
    output_ref: str | None = None
    """Set when the output is too large to include, and `output` only describes it."""
    error: Fault | None = None
    warnings: list[Fault] = []
    """What the reader must know even if the job succeeded, such as children that failed."""
    waiting_for: list[str] = Field([], exclude_if=is_empty)
    """The outages that a running job is waiting out, and its open `wait` levels."""
    cost_usd: float = 0.0
    estimated_usd: float | None = Field(None, exclude_if=is_none)
    """Once the job has ended, the part of `cost_usd` that is a worst case, not reported usage."""
    tokens: int = 0
    scenario: ScenarioStamp
    levels: list[LevelSummary] = []
    gates: list[Gate] = []
    workspace: Workspace | None = None
    outputs: dict[str, Any] = {}
    """If the job did not succeed, the outputs of the levels that had finished."""
