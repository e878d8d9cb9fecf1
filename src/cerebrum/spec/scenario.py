"""The scenario file, as strict models. Rules that span fields are in `validation`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    field_validator,
    model_serializer,
)

from cerebrum import limits
from cerebrum.spec.assertions import ASSERT
from cerebrum.spec.strict_model import Compute as Compute
from cerebrum.spec.strict_model import Dollars as Dollars
from cerebrum.spec.strict_model import Seconds as Seconds
from cerebrum.spec.strict_model import StrictModel as StrictModel
from cerebrum.util.urls import READ_METHODS, HttpMethod
from cerebrum.util.values import is_empty, is_none

END = "end"
FAIL = "fail"

Effort = Literal["none", "low", "medium", "high", "max"]
OnFail = Literal["retry", "escalate", "continue", "abort"]
Role = Literal[
    "team_lead",
    "architect",
    "tech_lead",
    "release_manager",
    "qa",
    "security",
    "adversarial",
    "acceptance",
    "executor",
]
JsonSchema = dict[str, Any]
# The keys of levels that hold templates.
TEMPLATED_KEYS = (
    *("prompt", "system", "role", "compute", "args", "inputs", "defaults", "values"),
    *("path", "query", "headers", "body", "seconds", "until", "event"),
)

_NUMBER = r"(0|[1-9][0-9]*)"
_SUFFIX = r"[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*"
Semver = Annotated[
    str,
    Field(pattern=rf"^{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-{_SUFFIX})?(\+{_SUFFIX})?$"),
    Field(examples=["1.0.0"]),
]
NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=limits.MAX_NAME_CHARS)]
Share = Annotated[float, Field(gt=0, le=1)]


class Budget(StrictModel):
    max_cost_usd: Dollars = 5.0
    """The most that one job may spend, in US dollars."""
    max_tokens: int = Field(1_000_000, gt=0, le=10**15)
    """The most tokens, in and out, that one job may use."""
    max_duration_s: Seconds = 3600.0
    """The longest a job may run, not counting time spent only at gates and `wait` levels."""


class ModelConstraint(StrictModel):
    allow: list[str] | None = None
    """Models to choose from: `*`, `free:*`, `paid:*`, `<provider>:*` or exact ids."""
    fallback: list[str] = []
    """Models to try after those in `allow`."""
    fallback_outside_allow: bool = False
    """Whether a fallback that `allow` does not match may be used."""
    require_features: list[str] = []
    """Catalog features that the model must have."""
    min_context_tokens: int = Field(0, ge=0)
    """The smallest context window that will do."""
    min_strength: int = Field(0, ge=0, le=100)
    """The lowest catalog strength that will do."""
    cascade: list[str] = Field([], exclude_if=is_empty)
    """Model ids in order. Each failed attempt moves to the next, and the last one's is final."""


class VerifierUse(StrictModel):
    name: str
    """A registered verifier."""
    id: Name | None = None
    """Its key in `scores`. Defaults to the name."""
    kind: Literal["intra", "inter"] = "inter"
    """`intra` verifiers judge the reply alone, before the `inter` ones run."""
    params: dict[str, Any] = {}
    """Settings for the verifier."""
    weight: float = Field(1.0, ge=0, le=1e9)
    """Its share of the level's `score`."""
    on_fail: OnFail | None = None
    """Replaces the level's `on_fail`. With `continue`, a failure only lowers the score."""
    optional: bool = False
    """If the project has nothing for it to check, it is skipped instead of being an error."""

    @property
    def key(self) -> str:
        return self.id or self.name


class JudgeParams(StrictModel):
    """The params of the `llm_judge` verifier."""

    rubric_ref: str
    min_score: float = Field(0.7, ge=0, le=1)
    of: str | None = None
    """The level whose output is judged, if it is not the usual one."""
    given: list[str] = []
    """Levels whose outputs the judge is shown as evidence."""
    model_constraint: ModelConstraint = ModelConstraint()
    effort: Effort | None = None

    @field_validator("model_constraint")
    @classmethod
    def _refuse_cascade(cls, constraint: ModelConstraint) -> ModelConstraint:
        if constraint.cascade:
            raise ValueError("a judge cannot have a cascade, as nothing verifies it. Use allow")
        return constraint


class ContextUse(StrictModel):
    collections: list[Literal["hub", "rules", "facts"]] | None = None
    """Where knowledge is retrieved from."""
    max_tokens: int | None = Field(None, gt=0)
    """The most knowledge to add to the prompt."""


class BaseLevel(StrictModel):
    id: Name
    """A name that no other level in the file has."""
    description: str = ""
    """A note for readers."""
    when: str | None = Field(None, exclude_if=is_none)
    """A condition. If it is false, the level is skipped and has no output."""
    depends_on: list[str] = Field([], exclude_if=is_empty)
    """For a fan-out's child: the siblings that must pass first, for the same item."""
    verifiers: list[VerifierUse] = Field([], max_length=limits.MAX_VERIFIERS)
    """Checks on the output."""
    mode: Literal["serial", "parallel", "race"] = "serial"
    """How the `inter` verifiers run: `serial`, `parallel` or `race`."""
    on_fail: OnFail = "retry"
    """What follows a failure: `retry`, `escalate`, `continue` or `abort`."""
    max_retries: int = Field(3, ge=0, le=3)
    """Retries for each conflict before it escalates."""
    retry_from: str | None = None
    """Where a retry starts: this level or an earlier one."""
    escalate_to: str | None = None
    """The level that takes over an escalated conflict."""
    escalation_lifts: list[str] = Field([], exclude_if=is_empty)
    """The `llm` levels, or aggregators of them, that go up a tier each time this escalates."""
    timeout_s: Seconds | None = None
    """Bounds each call and verifier, a whole aggregator or sub-job, a gate or a `wait`."""
    patience_s: float = Field(900.0, ge=0, le=limits.MAX_SECONDS)
    """How long to wait for a provider or a service that is down or throttling. 0 does not wait."""
    network: bool = False
    """Whether commands that this level runs may use the network."""
    metadata: dict[str, Any] = {}
    """Free-form data. A gate reads `approver_role` from it."""

    @field_validator("verifiers")
    @classmethod
    def _number_asserts(cls, uses: list[VerifierUse]) -> list[VerifierUse]:
        """A level often has several `assert`s. Those with no id are assert, assert_2 and so on."""
        unnamed = [at for at, use in enumerate(uses) if use.name == ASSERT and use.id is None]
        for number, at in enumerate(unnamed[1:], 2):
            uses[at] = uses[at].model_copy(update={"id": f"{ASSERT}_{number}"})
        return uses

    @property
    def asks_for_retries(self) -> bool:
        return bool(self.model_fields_set & {"on_fail", "max_retries"})

    @model_serializer(mode="wrap")
    def _keep_unset(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Omit unset retry keys, so that `asks_for_retries` survives a round trip through JSON."""
        unset = {"on_fail", "max_retries"} - self.model_fields_set
        return {key: value for key, value in dump(self).items() if key not in unset}


class LlmLevel(BaseLevel):
    kind: Literal["llm"] = "llm"
    """Asks a model."""
    prompt: str | None = None
    """A template. Defaults to the job's prompt."""
    prompt_ref: str | None = None
    """In place of `prompt`: a prompt builder, or else the template `prompts/<name>.md`."""
    system: str | None = None
    """A template for the system prompt."""
    role: str = "executor"
    """A role, or a template that gives one."""
    compute: str | None = None
    """`free`, `cheap`, `frontier` or a template. It can only lower the job's."""
    model_constraint: ModelConstraint = ModelConstraint()
    """Which models may answer."""
    effort: Effort | None = None
    """How much the model reasons: `none`, `low`, `medium`, `high` or `max`."""
    max_output_tokens: int | None = Field(None, gt=0)
    """The cap on the answer. Defaults to 8,192. A model that reasons gets room on top."""
    temperature: float | None = Field(None, ge=0, le=2, exclude_if=is_none)
    """How random the reply is, from 0 to 2."""
    top_p: float | None = Field(None, ge=0, le=1, exclude_if=is_none)
    """Sample only from the likeliest tokens that add up to this share."""
    stop: str | list[str] | None = Field(None, exclude_if=is_none, examples=["END", ["END"]])
    """A text, or a list of them, at which the reply ends."""
    output_schema: JsonSchema | None = None
    """A JSON Schema for the reply. Defaults to that of a `schema` verifier."""
    tools: list[str] = []
    """Tools that the model may call. `wiki.*` is all of an MCP server's."""
    approve_tools: list[str] = []
    """Tools whose calls wait for a person, by name or by pattern."""
    max_turns: int = Field(20, gt=0)
    """The most turns in a tool loop."""
    context: bool | ContextUse | None = None
    """`false` turns retrieved knowledge off, and `{collections, max_tokens}` narrows it."""
    attach: str | None = Field(None, exclude_if=is_none, examples=["files", "item"])
    """The path of a file or a list of files for the model to see, such as `files` or `item`."""
    history: bool = Field(False, exclude_if=is_empty)
    """Whether the session's earlier turns go before the prompt, as messages."""

    @property
    def stop_sequences(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop or []

    @property
    def reply_schema(self) -> JsonSchema | None:
        """The schema of the reply: `output_schema`, or else that of a schema verifier."""
        if self.output_schema is not None:
            return self.output_schema
        schemas = (use.params.get("schema") for use in self.verifiers if use.name == "schema")
        return next((schema for schema in schemas if isinstance(schema, dict)), None)


class VerifyLevel(BaseLevel):
    kind: Literal["verify"]
    """Runs verifiers on an earlier output."""


class ToolLevel(BaseLevel):
    kind: Literal["tool"]
    """Calls one tool, with no model."""
    tool: str
    """The tool's name."""
    args: dict[str, Any] = {}
    """Its arguments. Strings are templates."""
    parse: Literal["json"] | None = None
    """With `run_command`, parse its stdout and output `{exit_code, stdout, stderr, data}`."""


class HttpLevel(BaseLevel):
    kind: Literal["http"]
    """Sends one request to a connection."""
    connection: str
    """A connection in tools.yaml."""
    method: HttpMethod = "GET"
    """`GET` and `HEAD` are reads. `POST`, `PUT`, `PATCH` and `DELETE` are writes."""
    path: str = ""
    """A template for what follows the connection's URL. Each value in it is escaped."""
    query: dict[str, Any] = {}
    """Query parameters. Strings are templates."""
    headers: dict[str, Any] = {}
    """Headers besides the connection's. Strings are templates."""
    body: Any = None
    """The body, sent as JSON unless Content-Type says otherwise. Strings are templates."""
    accept_status: list[Annotated[int, Field(ge=300, le=599)]] = []
    """Statuses, such as 404, that are a result and do not fail the level."""

    @property
    def is_write(self) -> bool:
        return self.method not in READ_METHODS

    @property
    def content_type(self) -> str:
        headers = {name.lower(): str(value).lower() for name, value in self.headers.items()}
        return headers.get("content-type", "application/json")


class SetLevel(BaseLevel):
    kind: Literal["set"]
    """Computes values, with no model."""
    values: dict[str, Any]
    """Its output. Strings are templates."""


class WaitLevel(BaseLevel):
    kind: Literal["wait"]
    """Waits for a time or for an event."""
    seconds: Annotated[float, Field(ge=0, le=limits.MAX_SECONDS)] | str | None = None
    """How long to wait: a number, or a template that gives one."""
    until: str | None = None
    """When to go on: an ISO 8601 time, or a template that gives one."""
    event: str | None = None
    """The name of the event to wait for, or a template. `timeout_s` bounds the wait."""


class FanIn(StrictModel):
    aggregator: str = "list"
    """`list`, `concat`, `merge`, `vote`, `sources` or a registered aggregator."""
    params: dict[str, Any] = {}
    """Settings for the aggregator."""
    require: Literal["any", "all"] | Share = Field("any", examples=["all", "any", 0.95])
    """How many children must pass: `any`, `all`, or a share such as 0.95."""
    all_may_fail: bool = False
    """With `require: any`, whether the level goes on even if every child fails."""


class AggregatorLevel(BaseLevel):
    kind: Literal["aggregator"]
    """Runs its children in parallel, then joins their outputs."""
    fan_out: list[Level] = Field(min_length=1)
    """The children: levels of any kind."""
    for_each: str | None = None
    """The path of a list. The children run once for each `item` in it."""
    max_parallel: int = Field(100, ge=1)
    """The most children that run at once."""
    fan_in: FanIn = FanIn()
    """How the outputs are joined."""


class GateLevel(BaseLevel):
    kind: Literal["human_approval"]
    """Waits for a person."""
    prompt: str | None = None
    """A template for the question."""
    prompt_ref: str | None = None
    """A registered prompt builder, or else `prompts/<name>.md`."""
    options: list[str] | None = Field(None, min_length=1)
    """The only answers that are accepted."""
    on_timeout: Literal["reject", "approve"] = "reject"
    """The decision when `timeout_s` passes: `reject` or `approve`."""
    form: JsonSchema | None = Field(None, exclude_if=is_none)
    """A JSON Schema of fields that the person can edit. The output gains `values`."""
    defaults: dict[str, Any] | str = Field({}, exclude_if=is_empty)
    """What the form's fields start with. Strings are templates."""

    @property
    def approver_role(self) -> str | None:
        return self.metadata.get("approver_role")


class SubJobLevel(BaseLevel):
    kind: Literal["scenario"]
    """Runs another scenario as a sub-job."""
    scenario: str
    """That scenario's id."""
    prompt: str | None = None
    """A template for the sub-job's prompt. Defaults to the job's prompt."""
    inputs: dict[str, Any] = {}
    """The sub-job's inputs. Strings are templates."""


def _kind(level: Any) -> Any:
    return level.get("kind", "llm") if isinstance(level, dict) else getattr(level, "kind", "llm")


Level = Annotated[
    Annotated[LlmLevel, Tag("llm")]
    | Annotated[VerifyLevel, Tag("verify")]
    | Annotated[ToolLevel, Tag("tool")]
    | Annotated[HttpLevel, Tag("http")]
    | Annotated[SetLevel, Tag("set")]
    | Annotated[WaitLevel, Tag("wait")]
    | Annotated[AggregatorLevel, Tag("aggregator")]
    | Annotated[GateLevel, Tag("human_approval")]
    | Annotated[SubJobLevel, Tag("scenario")],
    Discriminator(_kind),
]
LEVEL_KINDS: dict[str, type[BaseLevel]] = {
    get_args(member)[1].tag: get_args(member)[0] for member in get_args(get_args(Level)[0])
}


class Edge(StrictModel):
    source: str = Field(alias="from")
    """The level that has just ended."""
    to: str
    """The next level, `end` or `fail`."""
    when: str | None = None
    """A condition. With none, the edge is always true."""
    max_visits: int | None = Field(None, ge=1)
    """How often one job may take this edge. Required when it points backwards."""


class RegressionThresholds(StrictModel):
    verifier_score: float = Field(0.0, ge=0, le=1)
    """The largest drop allowed in verifier scores."""
    rubric_score: float = Field(0.05, ge=0, le=1)
    """The largest drop allowed in rubric scores."""


class Notify(StrictModel):
    connection: str
    """A connection in tools.yaml."""
    path: str = ""
    """What follows the connection's URL."""
    on: list[Literal["ended", "waiting"]] = Field(["ended"], min_length=1)
    """When to send: `ended`, `waiting` or both."""


class Scenario(StrictModel):
    id: Name
    """The name that jobs are started by, and their Temporal workflow type."""
    version: Semver
    """A semantic version, such as 1.0.0."""
    description: str = ""
    """What the scenario is for."""
    inputs: JsonSchema | None = None
    """A JSON Schema for a job's `inputs`."""
    budget: Budget = Budget()
    """Limits for one job."""
    levels: list[Level] = Field(min_length=1)
    """The steps. The first runs first."""
    edges: list[Edge] = []
    """Routes between levels, tried in this order."""
    output: str | dict[str, str] | None = None
    """The job's output: a path, or a map of names to paths."""
    regression_thresholds: RegressionThresholds = RegressionThresholds()
    """How far scores may fall before a change counts as a regression."""
    notify: Notify | None = Field(None, exclude_if=is_none)
    """Tells another system when a job waits or ends."""
    scorers: list[VerifierUse] = Field([], max_length=limits.MAX_VERIFIERS, exclude_if=is_empty)
    """Verifiers that compare a job's output with `expected`, in experiments only."""
    anchors: list[str] = Field([], exclude_if=is_empty)
    """Requests that the Brain should send to this scenario, as a user would word them."""


AggregatorLevel.model_rebuild()


def walk(levels: Sequence[Level]) -> Iterator[Level]:
    """Yield every level, with each aggregator followed by its children."""
    for level in levels:
        yield level
        if isinstance(level, AggregatorLevel):
            yield from walk(level.fan_out)
