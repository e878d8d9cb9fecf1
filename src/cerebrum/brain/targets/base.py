"""What the built-in kinds share. Every command loads them, so each imports its library late."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from cerebrum.plugins.targets import TargetCall, TargetKind
from cerebrum.spec.documents import Fault, validate
from cerebrum.spec.scenario import JsonSchema, Seconds, Strict

if TYPE_CHECKING:
    from cerebrum.plugins.loading import Plugins
    from cerebrum.tools.api import Setting
    from cerebrum.tools.catalogue import Toolbox


class Timed(Strict):
    timeout_s: Seconds = 60.0


Spec = TypeVar("Spec", bound=Strict)


@dataclass(frozen=True)
class Worker:
    setting: Setting
    plugins: Plugins
    toolbox: Toolbox


@dataclass(frozen=True)
class Call(TargetCall):
    worker: Worker


@dataclass(frozen=True)
class Traits:
    changes: bool = False
    arguments: JsonSchema | None = None


class BuiltIn(TargetKind, Generic[Spec]):
    """A kind whose fields are a strict model."""

    model: type[Spec]
    spellings: ClassVar[dict[str, str]] = {}
    """Other names that its fields answer to."""

    def spec(self, fields: dict[str, Any]) -> Spec:
        return self.model.model_validate(self._respelt(fields))

    def faults(self, fields: dict[str, Any]) -> list[Fault]:
        found = validate(self.model, self._respelt(fields))
        return found if isinstance(found, list) else []

    async def traits(self, spec: Spec, worker: Worker) -> Traits:
        """In place of `changes` and `arguments`, as some kinds must ask a server."""
        return Traits()

    def _respelt(self, fields: dict[str, Any]) -> dict[str, Any]:
        usual = {other: name for other, name in self.spellings.items() if name not in fields}
        return {usual.get(key, key): value for key, value in fields.items()}


def needing(names: list[str]) -> JsonSchema | None:
    """The schema of a target that has only placeholders to go by."""
    names = list(dict.fromkeys(names))
    properties: dict[str, Any] = {name: {} for name in names}
    return {"type": "object", "required": names, "properties": properties} if names else None
