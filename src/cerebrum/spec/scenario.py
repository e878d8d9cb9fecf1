"""The scenario file, as strict models. Rules that span fields are in `checks`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from cerebrum import limits

END = "end"
FAIL = "fail"

Compute = Literal["free", "cheap", "frontier"]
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

_NUMBER = r"(0|[1-9][0-9]*)"
_SUFFIX = r"[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*"
Semver = Annotated[
    str, Field(pattern=rf"^{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-{_SUFFIX})?(\+{_SUFFIX})?$")
]
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$", max_length=limits.MAX_NAME_CHARS)]
Seconds = Annotated[float, Field(gt=0, le=limits.MAX_SECONDS)]
Dollars = Annotated[float, Field(ge=0, le=1e9)]


class Strict(BaseModel):
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )


class Budget(Strict):
    max_cost_usd: Dollars = 5.0
    max_tokens: int = Field(1_000_000, gt=0, le=10**15)
    max_duration_s: Seconds = 3600.0


class ModelConstraint(Strict):
    allow: list[str] | None = None
    fallback: list[str] = []
    fallback_outside_allow: bool = False
    require_features: list[str] = []
    min_context_tokens: int = Field(0, ge=0)
    min_strength: int = Field(0, ge=0, le=100)


class VerifierUse(Strict):
    name: str
    id: Name | None = None
    kind: Literal["intra", "inter"] = "inter"
    params: dict[str, Any] = {}
    weight: float = Field(1.0, ge=0)
    on_fail: OnFail | None = None

    @property
    def key(self) -> str:
        return self.id or self.name


class ContextUse(Strict):
    collections: list[Literal["hub", "rules", "facts"]] | None = None
    max_tokens: int | None = Field(None, gt=0)


class BaseLevel(Strict):
    id: Name
    description: str = ""
    verifiers: list[VerifierUse] = Field([], max_length=limits.MAX_VERIFIERS)
    mode: Literal["serial", "parallel", "race"] = "serial"
    on_fail: OnFail = "retry"
    max_retries: int = Field(3, ge=0, le=3)
    retry_from: str | None = None
    escalate_to: str | None = None
    timeout_s: Seconds | None = None
    network: bool = False
    metadata: dict[str, Any] = {}


class LlmLevel(BaseLevel):
    kind: Literal["llm"] = "llm"
    prompt: str | None = None
    prompt_ref: str | None = None
    system: str | None = None
    role: str = "executor"
    compute: str | None = None
    model_constraint: ModelConstraint = ModelConstraint()
    effort: Effort | None = None
    max_output_tokens: int | None = Field(None, gt=0)
    output_schema: JsonSchema | None = None
    tools: list[str] = []
    approve_tools: list[str] = []
    max_turns: int = Field(20, gt=0)
    context: bool | ContextUse | None = None

    @property
    def reply_schema(self) -> JsonSchema | None:
        """The shape the model is asked for: `output_schema`, or else a schema verifier's."""
        if self.output_schema is not None:
            return self.output_schema
        schemas = (use.params.get("schema") for use in self.verifiers if use.name == "schema")
        return next((schema for schema in schemas if isinstance(schema, dict)), None)


class VerifyLevel(BaseLevel):
    kind: Literal["verify"]


class ToolLevel(BaseLevel):
    kind: Literal["tool"]
    tool: str
    args: dict[str, Any] = {}


class FanIn(Strict):
    aggregator: str = "list"
    params: dict[str, Any] = {}


class AggregatorLevel(BaseLevel):
    kind: Literal["aggregator"]
    fan_out: list[Level] = Field(min_length=1)
    for_each: str | None = None
    max_parallel: int = Field(100, ge=1)
    fan_in: FanIn = FanIn()


class GateLevel(BaseLevel):
    kind: Literal["human_approval"]
    prompt: str | None = None
    prompt_ref: str | None = None
    options: list[str] | None = Field(None, min_length=1)
    on_timeout: Literal["reject", "approve"] = "reject"

    @property
    def approver_role(self) -> str | None:
        return self.metadata.get("approver_role")


class SubJobLevel(BaseLevel):
    kind: Literal["scenario"]
    scenario: str
    prompt: str | None = None
    inputs: dict[str, Any] = {}


def _kind(level: Any) -> Any:
    return level.get("kind", "llm") if isinstance(level, dict) else getattr(level, "kind", "llm")


Level = Annotated[
    Annotated[LlmLevel, Tag("llm")]
    | Annotated[VerifyLevel, Tag("verify")]
    | Annotated[ToolLevel, Tag("tool")]
    | Annotated[AggregatorLevel, Tag("aggregator")]
    | Annotated[GateLevel, Tag("human_approval")]
    | Annotated[SubJobLevel, Tag("scenario")],
    Discriminator(_kind),
]


class Edge(Strict):
    source: str = Field(alias="from")
    to: str
    when: str | None = None
    max_visits: int | None = Field(None, ge=1)


class RegressionThresholds(Strict):
    verifier_score: float = Field(0.0, ge=0, le=1)
    rubric_score: float = Field(0.05, ge=0, le=1)


class Scenario(Strict):
    id: Name
    version: Semver
    description: str = ""
    inputs: JsonSchema | None = None
    budget: Budget = Budget()
    levels: list[Level] = Field(min_length=1)
    edges: list[Edge] = []
    output: str | dict[str, str] | None = None
    regression_thresholds: RegressionThresholds = RegressionThresholds()


AggregatorLevel.model_rebuild()


def walk(levels: Sequence[Level]) -> Iterator[Level]:
    """Every level, with each aggregator followed by its children."""
    for level in levels:
        yield level
        if isinstance(level, AggregatorLevel):
            yield from walk(level.fan_out)
