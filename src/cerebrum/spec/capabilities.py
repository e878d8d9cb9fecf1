"""The models of capabilities.yaml. Rules that span fields are checked in `cerebrum.brain`."""

from typing import Any

from pydantic import ConfigDict, Field

from cerebrum import limits
from cerebrum.spec.scenario import JsonSchema, StrictModel, VerifierUse


class CapabilityTarget(StrictModel):
    model_config = ConfigDict(extra="allow")

    kind: str

    @property
    def fields(self) -> dict[str, Any]:
        """Every key but `kind`. They belong to the kind, which checks them."""
        return dict(self.model_extra or {})


class Capability(StrictModel):
    id: str = Field(max_length=limits.MAX_NAME_CHARS)
    """One word, used once."""
    description: str
    """What it does. It is matched like an anchor."""
    target: CapabilityTarget
    """What runs: a `kind`, and that kind's own fields."""
    enabled: bool = True
    """`false` keeps it out of routing."""
    patterns: list[str] = []
    """Regular expressions. Their named groups become arguments."""
    anchors: list[str] = []
    """Requests that this capability should get, as a user would word them."""
    arguments: JsonSchema | None = None
    """A JSON Schema of the target's arguments."""
    strict: bool | None = None
    """`true` also declines a request with an unknown word. `false` matches on meaning alone."""
    confirm: bool | None = None
    """Whether a person must agree first. By default, only if the target changes something."""
    validator: VerifierUse | None = None
    """A verifier for its result, written as in a scenario."""


class CapabilityRegistry(StrictModel):
    capabilities: list[Capability]
    synonyms: dict[str, list[str]] = {}
    """Other words for a noun, an argument's name or one of its choices: `failed: [crashed]`."""
    auto_learn: bool = True
    """`false` leaves training to `cerebrum learn`. Jobs still reward their decisions."""

    @property
    def enabled(self) -> dict[str, Capability]:
        """By id, in the file's order."""
        return {entry.id: entry for entry in self.capabilities if entry.enabled}
