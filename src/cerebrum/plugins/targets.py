"""The public interface for target kinds. Every name here is also importable from `cerebrum`."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TargetCall:
    """One use of a capability."""

    capability: str
    fields: dict[str, Any]
    """The keys of the capability's `target`, except `kind`."""
    arguments: dict[str, Any]
    prompt: str
    """What this step was asked to do."""
    tenant: str
    job_id: str


class TargetKind:
    """Subclass this, and register it with `register_target`. One instance serves many jobs."""

    def run(self, call: TargetCall) -> Any:
        """Return text or JSON data. Runs in its own thread unless it is `async`."""
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    def check(self, fields: dict[str, Any]) -> list[str]:
        """Return the problems in a target's fields. Called when the registry is loaded."""
        return []

    def changes(self, fields: dict[str, Any]) -> bool:
        """Whether a call has side effects. If so, it needs confirmation and is never repeated."""
        return fields.get("read_only") is not True

    def arguments(self, fields: dict[str, Any]) -> dict[str, Any] | None:
        """Return a JSON Schema of the arguments, for a capability that defines none."""
        return None
