"""Request and response bodies. The client imports them too, so this imports no server code."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from cerebrum import limits
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import BudgetLimits, Choice, Fault
from cerebrum.spec.scenario import Budget, Compute, JsonSchema, StrictModel
from cerebrum.util.on_demand import RoleState

T = TypeVar("T")

# The class names are public: they are the schema names in the OpenAPI document.


class Refusal(BaseModel):
    error: Fault


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(description="Give it as `cursor` for the next page.")


class DecisionRequest(StrictModel):
    decision: Choice
    gate_id: str | None = Field(None, max_length=limits.MAX_DECISION_CHARS)
    """Needed only when several gates are open."""
    text: str | None = Field(None, max_length=limits.MAX_DECISION_CHARS)
    comment: str | None = Field(None, max_length=limits.MAX_DECISION_CHARS)
    values: dict[str, Any] | None = None
    """For a gate with a form: the fields to change. The others keep their proposed values."""
    unset: list[str] | None = None
    """The paths of optional fields to leave without a value."""
    by: str | None = None
    """Ignored: the audit trail names the token's owner."""


class ForkRequest(StrictModel):
    level: str = Field(max_length=limits.MAX_NAME_CHARS)
    """The first level to run again."""
    job_id: str | None = None
    """The new job's id. Default: a generated one."""
    budget: BudgetLimits | None = None
    """Default: the scenario's own, even if the job was started with lower limits."""


class RetryRequest(StrictModel):
    job_id: str | None = None
    """The new job's id. Default: a generated one."""
    budget: BudgetLimits | None = None
    """Replaces the limits that the job was started with."""


class RouteRequest(StrictModel):
    text: str


class RewardRequest(StrictModel):
    decision_id: str
    score: float | None = Field(None, ge=-1, le=1)
    capability: str | None = None
    """The capability that should have been chosen."""


class StreamedToken(BaseModel):
    """Text as a model writes it. It is not stored, and the reply may be discarded later."""

    level_id: str
    call: str
    text: str


class JobRequested(BaseModel):
    """What a job was asked to do, with defaults filled in."""

    prompt: str
    inputs: dict[str, Any]
    compute: Compute
    budget: Budget
    files: list[JobFile] = []
    session: str | None = None
    labels: dict[str, str] = {}


class Files(BaseModel):
    branch: str
    files: list[str]


class Diff(BaseModel):
    branch: str
    diff: str


class ScenarioSummary(BaseModel):
    id: str
    version: str
    description: str | None
    inputs: JsonSchema | None
    budget: Budget


class Health(BaseModel):
    status: Literal["ok", "unavailable"]
    services: dict[str, bool] = {}
    roles: dict[str, RoleState] = {}
    """Each role's state, on the embedded stack."""
