"""Base classes of the built-in kinds. Every command loads the kinds, so they import lazily."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from cerebrum.plugins.targets import TargetCall, TargetKind
from cerebrum.spec.scenario import JsonSchema, Seconds, StrictModel
from cerebrum.spec.yaml.models import FieldError, validate

if TYPE_CHECKING:
    from cerebrum.plugins.loader import Plugins
    from cerebrum.tools.base import ToolContext
    from cerebrum.tools.toolbox import Toolbox


class TimedSpec(StrictModel):
    timeout_s: Seconds = 60.0


Spec = TypeVar("Spec", bound=StrictModel)


@dataclass(frozen=True)
class TargetResources:
    context: ToolContext
    plugins: Plugins
    toolbox: Toolbox


@dataclass(frozen=True)
class BuiltInCall(TargetCall):
    resources: TargetResources


@dataclass(frozen=True)
class TargetTraits:
    changes: bool = False
    arguments: JsonSchema | None = None


class BuiltInKind(TargetKind, Generic[Spec]):
    """A target kind whose fields are validated by a strict model."""

    model: type[Spec]
    aliases: ClassVar[dict[str, str]] = {}
    """Alternative field names, each with the usual one."""

    def spec(self, fields: dict[str, Any]) -> Spec:
        return self.model.model_validate(self._resolve_aliases(fields))

    def errors(self, fields: dict[str, Any]) -> list[FieldError]:
        result = validate(self.model, self._resolve_aliases(fields))
        return result if isinstance(result, list) else []

    async def traits(self, spec: Spec, resources: TargetResources) -> TargetTraits:
        """The async form of `changes` and `arguments`, as some kinds must ask a server."""
        return TargetTraits()

    def _resolve_aliases(self, fields: dict[str, Any]) -> dict[str, Any]:
        usual = {other: name for other, name in self.aliases.items() if name not in fields}
        return {usual.get(key, key): value for key, value in fields.items()}


def schema_requiring(names: list[str]) -> JsonSchema | None:
    """Return a schema that requires these arguments, of any type."""
    names = list(dict.fromkeys(names))
    properties: dict[str, Any] = {name: {} for name in names}
    return {"type": "object", "required": names, "properties": properties} if names else None
