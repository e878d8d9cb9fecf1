"""The activities of a `brain` job."""

from cerebrum.payloads.activities.core import ActivityDef, ActivityRequest
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.base import Payload
from cerebrum.payloads.state.brain import Binding, RouteChoice, Task, TaskResult
from cerebrum.payloads.value import Value
from cerebrum.spec.scenario import Compute, JsonSchema, VerifierUse

OPENFANG_QUEUE = "cerebrum-openfang"


class BrainRequest(ActivityRequest):
    registry: Value
    prompt: Value


class DecideResult(Payload):
    ladder: RouteChoice
    shortlist: Value | None = None
    """What the classifier and the planner are shown, if they are needed."""


class ReadPlanRequest(BrainRequest):
    reply: Value


class ReadPlanResult(Payload):
    tasks: list[Task] = []
    problems: list[str] = []


class BindRequest(BrainRequest):
    tasks: list[Task]
    compute: Compute


class BindResult(Payload):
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


class PreparedTask(Payload):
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


class TargetRequest(BrainRequest):
    capability: str
    level_id: str
    path: str
    arguments: Value
    changes: bool


class AssembleRequest(ActivityRequest):
    ladder: RouteChoice
    tasks: list[Task]
    results: dict[str, TaskResult]
    wording: Value | None = None


DECIDE = ActivityDef("brain.decide", BrainRequest, DecideResult)
READ_PLAN = ActivityDef("brain.read_plan", ReadPlanRequest, ReadPlanResult)
BIND = ActivityDef("brain.bind", BindRequest, BindResult)
PREPARE = ActivityDef("brain.prepare", PrepareRequest, PreparedTask)
CALL = ActivityDef("brain.call", TargetRequest, EffectResult)
HAND_OFF = ActivityDef("brain.hand_off", TargetRequest, EffectResult, OPENFANG_QUEUE)
DIGEST = ActivityDef("brain.digest", AssembleRequest, Value)
ASSEMBLE = ActivityDef("brain.assemble", AssembleRequest, Value)
