"""A `brain` job's state: its registry, its routing choice and its tasks."""

from typing import Any, Literal, Self

from cerebrum.payloads.asker import NO_RIGHTS, Asker
from cerebrum.payloads.base import Payload
from cerebrum.payloads.job import Fault, Project
from cerebrum.payloads.plan import Plan
from cerebrum.payloads.state.levels import LevelOutcome
from cerebrum.payloads.value import Value
from cerebrum.spec.bundle import Rubric
from cerebrum.spec.scenario import JsonSchema, LlmLevel, VerifierUse


class Task(Payload):
    """One step of a planner's plan."""

    id: str
    capability: str | None
    """None for a direct answer."""
    request: str | None = None
    """None if it is the job's prompt."""
    arguments: dict[str, Any] = {}
    depends_on: list[str] = []


class SubJobBinding(Payload):
    scenario: str
    plan: Plan
    project: Project | None = None
    """The project to use if the job has none."""


class Binding(Payload):
    """How a task's capability runs, resolved before any task starts."""

    how: Literal["call", "sub_job", "model", "handoff"] = "call"
    error: Fault | None = None
    """Why it cannot run."""
    arguments: JsonSchema | None = None
    changes: bool = False
    confirm: bool = False
    is_operation: bool = False
    """Whether it is one of Cerebrum's own operations."""
    verifiers: list[VerifierUse] = []
    rubrics: dict[str, Rubric] = {}
    sub_job: SubJobBinding | None = None
    level: LlmLevel | None = None


class TaskResult(Payload):
    status: Literal["succeeded", "delivered", "failed", "rejected", "skipped"]
    output: Value | None = None
    error: Fault | None = None
    understood: str | None = None

    @classmethod
    def of(cls, outcome: LevelOutcome) -> Self:
        """Return the result of a task that failed or was skipped."""
        if outcome.reason == "rejected":
            return cls(status="rejected", error=outcome.error)
        return cls(status="failed" if outcome.failed else "skipped", error=outcome.error)


class RouteChoice(Payload):
    """The capability that routing chose, and the routing step (1 to 3) that chose it."""

    decision_id: str | None = None
    """None if the inference role gave no decision."""
    capability: str | None = None
    step: Literal[1, 2, 3] = 2
    route: Literal["capability", "direct", "plan"] | None = None
    score: float = 0.0
    threshold: float | None = None
    arguments: dict[str, str] = {}
    candidates: list[str] = []
    reason: str | None = None
    """Why steps 1 and 2 declined."""
    unsupported: list[str] = []
    error: Fault | None = None
    warnings: list[str] = []


class BrainState(Payload):
    registry: Value
    """The enabled capabilities by id, always by reference."""
    synonyms: dict[str, list[str]] = {}
    asker: Asker = NO_RIGHTS
    today: str = ""
    """The day of the request, which a retry and a replay keep."""
    ladder: RouteChoice | None = None
    tasks: list[Task] = []
    bindings: dict[str, Binding] = {}
    results: dict[str, TaskResult] = {}
    left_out: str | None = None
    """The part of the request for which the planner found no capability."""
