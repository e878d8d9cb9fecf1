"""What a pack's source offers, in the form that is cached."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from cerebrum.spec.capabilities import Capability
from cerebrum.spec.scenario import JsonSchema

_MAX_NAME_CHARS = 120


class Unsupported(Exception):
    """An operation cannot be called. The message says why."""


class PackCapability(Capability):
    """A capability whose description and anchors were generated from a pack's source."""


@dataclass
class PackOperation:
    name: str
    """Its name in the source, made valid and unique by `assign_names`."""
    labels: list[str] = field(default_factory=list)
    """What else `include` and `exclude` can match: its name as written, tags and route."""
    summary: str = ""
    details: str = ""
    """The first sentence of its longer description."""
    target: dict[str, Any] = field(default_factory=dict)
    arguments: JsonSchema | None = None
    result: JsonSchema | None = None
    writes: bool = True
    deprecated: bool = False
    unsupported: str | None = None
    """Why it cannot be called, if so."""

    @property
    def route(self) -> str:
        """Such as `GET /pets/{id}`. Empty for an MCP tool."""
        return f"{self.target['method']} {self.target['path']}" if "path" in self.target else ""


@dataclass(frozen=True, eq=False)
class Listing:
    operations: list[PackOperation]
    base_path: str = ""
    """The path of the document's first server. It is only compared with the connection's."""


def assign_names(operations: list[PackOperation]) -> None:
    """Make each name valid and unique, in a way that does not depend on the operations' order."""
    names = [_slug(each.name) or _slug(each.route.lower()) for each in operations]
    counts = Counter(names)
    names = [
        f"{name}_{_slug(each.route.lower())}" if counts[name] > 1 and each.name else name
        for name, each in zip(names, operations, strict=True)
    ]
    counts = Counter(names)
    for name, each in zip(names, operations, strict=True):
        if counts[name] > 1 or not 0 < len(name) <= _MAX_NAME_CHARS:
            digest = hashlib.sha256(f"{each.name} {each.route}".encode()).hexdigest()[:6]
            name = f"{name[:_MAX_NAME_CHARS].rstrip('_') or 'tool'}_{digest}"
        each.name = name


def _slug(text: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9_-]+", text))
