"""The models of capabilities.yaml before its packs are expanded into capabilities."""

from typing import Self

from pydantic import Field, model_validator

from cerebrum.spec.capabilities import Capability, CapabilityRegistry, CapabilityTarget
from cerebrum.spec.scenario import JsonSchema, Name, Seconds, StrictModel, VerifierUse


class OperationOverride(StrictModel):
    description: str | None = None
    """Replaces the one that its source gives."""
    anchors: list[str] = []
    """Added to those that are made from its name and summary."""
    patterns: list[str] = []
    """Regular expressions. Their named groups become arguments."""
    enabled: bool = True
    """`false` keeps it out of routing."""
    read_only: bool | None = None
    """Whether it changes nothing, as for a search that is a POST."""
    confirm: bool | None = None
    """Whether a person must agree first. By default, unless it is read-only."""
    arguments: JsonSchema | None = None
    """Replaces the schema of its arguments."""
    validator: VerifierUse | None = None
    """Replaces the check of its result. Null turns that off."""


class PackSpec(StrictModel):
    mcp: Name | None = None
    """An MCP server in tools.yaml. Each of its tools becomes a capability."""
    openapi: str | None = Field(None, min_length=1)
    """An OpenAPI document: a URL, or a path from the config folder."""
    connection: Name | None = None
    """With `openapi`: the connection in tools.yaml that every request goes to."""
    prefix: str | None = Field(None, max_length=60, pattern=r"^([A-Za-z][A-Za-z0-9_-]*)?$")
    """What each id starts with, before `_`. By default, the server's or the connection's name."""
    include: list[str] = ["*"]
    """The operations to take, such as `list*`, `tag:issue` or `GET /repos/*`."""
    exclude: list[str] = []
    """Those to leave out, written in the same way."""
    overrides: dict[str, OperationOverride] = {}
    """Changes to single operations, by name or id."""
    check_results: bool = True
    """Whether a read fails if its result has other types than the OpenAPI document declares."""
    timeout_s: Seconds = 60.0
    """The time limit of each call."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.mcp) == bool(self.openapi) or bool(self.openapi) != bool(self.connection):
            raise ValueError("give either `mcp`, or `openapi` and `connection`")
        return self

    @property
    def name(self) -> str:
        return self.mcp or self.connection or ""

    def id_of(self, operation: str) -> str:
        prefix = self.name if self.prefix is None else self.prefix
        return prefix + "_" * (prefix[-1:] not in "_-") + operation


class RegistryEntry(Capability):
    """With no description and no target, it adjusts the capability that has the same id."""

    description: str | None = None  # type: ignore[assignment]
    target: CapabilityTarget | None = None  # type: ignore[assignment]

    @property
    def is_adjustment(self) -> bool:
        given = self.model_fields_set - {"id"}
        return bool(given) and not given & {"description", "target"}


class RegistrySpec(CapabilityRegistry):
    capabilities: list[RegistryEntry] = []  # type: ignore[assignment]
    packs: list[PackSpec] = []
