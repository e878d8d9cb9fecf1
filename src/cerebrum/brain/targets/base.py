"""Base classes of the built-in kinds. Every command loads the kinds, so they import lazily."""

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
    """A target kind whose fields are validated by a strict model."""

    model: type[Spec]
    aliases: ClassVar[dict[str, str]] = {}
    """Alternative field names, each with the usual one."""

    def spec(self, fields: dict[str, Any]) -> Spec:
        return self.model.model_validate(self._resolve_aliases(fields))

    def errors(self, fields: dict[str, Any]) -> list[Fault]:
        result = validate(self.model, self._resolve_aliases(fields))
        return result if isinstance(result, list) else []

    async def traits(self, spec: Spec, worker: Worker) -> Traits:
        """Replace `changes` and `arguments`, which cannot wait for a server as some kinds must."""
        return Traits()

    def _resolve_aliases(self, fields: dict[str, Any]) -> dict[str, Any]:
        usual = {other: name for other, name in self.aliases.items() if name not in fields}
        return {usual.get(key, key): value for key, value in fields.items()}


def needing(names: list[str]) -> JsonSchema | None:
    """Return a schema that requires these arguments, of any type."""
    names = list(dict.fromkeys(names))
    properties: dict[str, Any] = {name: {} for name in names}
    return {"type": "object", "required": names, "properties": properties} if names else None
