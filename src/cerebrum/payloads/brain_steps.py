"""The activities of a `brain` job."""

from cerebrum.payloads.base import Payload
from cerebrum.payloads.brain import Binding, Ladder, Task, TaskResult
from cerebrum.payloads.steps import Step, StepRequest
from cerebrum.payloads.value import Value
from cerebrum.payloads.work_steps import Outcome
from cerebrum.spec.scenario import Compute, JsonSchema, VerifierUse

OPENFANG_QUEUE = "cerebrum-openfang"


class BrainRequest(StepRequest):
    registry: Value
    prompt: Value


class Decided(Payload):
    ladder: Ladder
    shortlist: Value | None = None
    """What the classifier and the planner are shown, if they are needed."""


class ReadPlanRequest(BrainRequest):
    reply: Value


class ReadPlan(Payload):
    tasks: list[Task] = []
    problems: list[str] = []


class BindRequest(BrainRequest):
    tasks: list[Task]
    compute: Compute


class Bound(Payload):
    bindings: dict[str, Binding]


class PrepareRequest(BrainRequest):
    task: Task
    arguments: JsonSchema | None
    inputs_schema: JsonSchema | None
    """Its sub-job's schema, which applies even if the capability has its own."""
    inputs: Value
    earlier: dict[str, Value]
    """The outputs of the tasks that it depends on."""
    extracted: Value | None = None
    answers: dict[str, str] = {}


class Prepared(Payload):
    prompt: Value
    arguments: Value
    missing: dict[str, str] = {}
    """For each required argument that has no valid value, the question for a person."""
    problems: list[str] = []
    extraction: Value | None = None
    """What a model needs in order to find the arguments, if any is unset."""
    criteria: list[str] = []
    checks: list[VerifierUse] = []
    """With `criteria`, the acceptance checks for a handoff's result."""


class CallRequest(BrainRequest):
    capability: str
    level_id: str
    path: str
    arguments: Value
    changes: bool


class AssembleRequest(StepRequest):
    ladder: Ladder
    tasks: list[Task]
    results: dict[str, TaskResult]
    wording: Value | None = None


DECIDE = Step("brain.decide", BrainRequest, Decided)
READ_PLAN = Step("brain.read_plan", ReadPlanRequest, ReadPlan)
BIND = Step("brain.bind", BindRequest, Bound)
PREPARE = Step("brain.prepare", PrepareRequest, Prepared)
CALL = Step("brain.call", CallRequest, Outcome)
HAND_OFF = Step("brain.hand_off", CallRequest, Outcome, OPENFANG_QUEUE)
DIGEST = Step("brain.digest", AssembleRequest, Value)
ASSEMBLE = Step("brain.assemble", AssembleRequest, Value)
