"""What the author of a target kind uses. Every name here is also importable from `cerebrum`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TargetCall:
    """One use of a capability."""

    capability: str
    fields: dict[str, Any]
    """The keys of its `target`, but for `kind`."""
    arguments: dict[str, Any]
    prompt: str
    """What this step was asked to do."""
    tenant: str
    job_id: str


class TargetKind:
    """Subclass this, and register it with `register_target`. One instance serves many jobs."""

    def run(self, call: TargetCall) -> Any:
        """Give text or JSON data. It has a thread of its own unless it is `async`."""
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    def check(self, fields: dict[str, Any]) -> list[str]:
        """What is wrong with a target, when the registry is loaded."""
        return []

    def changes(self, fields: dict[str, Any]) -> bool:
        """If so, a person confirms it first, and a crash never makes it run again."""
        return fields.get("read_only") is not True

    def arguments(self, fields: dict[str, Any]) -> dict[str, Any] | None:
        """A JSON Schema, for a capability that has none of its own."""
        return None
