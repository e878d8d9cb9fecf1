"""The activities of a `brain` job."""

from cerebrum.payloads.activities.core import ActivityDef, ActivityRequest
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.asker import NO_RIGHTS, Asker
from cerebrum.payloads.base import Payload
from cerebrum.payloads.state.brain import Binding, RouteChoice, Task, TaskResult
from cerebrum.payloads.value import Value
from cerebrum.spec.scenario import Compute, JsonSchema, VerifierUse

OPENFANG_QUEUE = "cerebrum-openfang"


class BrainRequest(ActivityRequest):
    registry: Value
    prompt: Value


class ReadPlanResult(Payload):
    tasks: list[Task] = []
    problems: list[str] = []
    left_out: str | None = None


class DecideResult(Payload):
    ladder: RouteChoice
    shortlist: Value | None = None
    """What the classifier and the planner are shown, if they are needed."""
    today: str = ""
    asks_for_action: bool = False
    is_about_cerebrum: bool = False
    earlier_plan: ReadPlanResult | None = None
    """In a retry, the plan of the job that it goes on from."""


class ReadPlanRequest(BrainRequest):
    reply: Value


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
    asker: Asker = NO_RIGHTS
    today: str = ""
    path: str = ""
    """The step's path in the journal."""
    number: int = 1
    """Counts the step's preparations, as a model's reply or an answer leads to another."""
    routing_step: int = 2
    is_whole: bool = True
    """Whether the task is to meet the whole request."""
    synonyms: dict[str, list[str]] = {}


class PreparedTask(Payload):
    prompt: Value
    arguments: Value
    understood: str | None = None
    shown: Value | None = None
    """For one of Cerebrum's operations, what its confirmation shows."""
    approver_role: str | None = None
    is_done: bool = False
    """Whether the job that this one retries has made the call, which is not made again."""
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
    asker: Asker = NO_RIGHTS


class AssembleRequest(ActivityRequest):
    ladder: RouteChoice
    tasks: list[Task]
    results: dict[str, TaskResult]
    wording: Value | None = None
    left_out: str | None = None


DECIDE = ActivityDef("brain.decide", BrainRequest, DecideResult)
READ_PLAN = ActivityDef("brain.read_plan", ReadPlanRequest, ReadPlanResult)
BIND = ActivityDef("brain.bind", BindRequest, BindResult)
PREPARE = ActivityDef("brain.prepare", PrepareRequest, PreparedTask)
CALL = ActivityDef("brain.call", TargetRequest, EffectResult)
HAND_OFF = ActivityDef("brain.hand_off", TargetRequest, EffectResult, OPENFANG_QUEUE)
DIGEST = ActivityDef("brain.digest", AssembleRequest, Value)
ASSEMBLE = ActivityDef("brain.assemble", AssembleRequest, Value)


def not_done_message(left_out: str) -> str:
    return f"Not done, as no capability does it: {left_out}"
