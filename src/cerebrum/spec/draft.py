"""A scenario that may have mistakes, patched up so that the rest of it can still be checked."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cerebrum import limits
from cerebrum.spec.documents import Fault, validate
from cerebrum.spec.paths import MISSING, Steps, lookup
from cerebrum.spec.problems import Problem, Severity, choices, quoted
from cerebrum.spec.scenario import LEVEL_KINDS, AggregatorLevel, Level, Scenario
from cerebrum.spec.yaml_reader import Document

_UNKNOWN = "_unknown_"
_STAND_INS: dict[str | int, Any] = {
    **dict.fromkeys(("id", "name", "from", "to", "tool", "scenario"), _UNKNOWN),
    "version": "0.0.0",
    "fan_out": [{"id": _UNKNOWN}],
}
_ENTRY_STAND_INS: dict[str | int, Any] = {
    "levels": {"id": _UNKNOWN},
    "fan_out": {"id": _UNKNOWN},
    "edges": {"from": _UNKNOWN, "to": _UNKNOWN},
    "verifiers": {"name": _UNKNOWN},
}
_MOST_ROUNDS = 4
_MOST_SUGGESTIONS = 20  # Each compares a name with every level's.


@dataclass(frozen=True)
class Placed:
    level: Level
    place: Steps
    parents: tuple[AggregatorLevel, ...]

    @property
    def has_item(self) -> bool:
        return any(parent.for_each is not None for parent in self.parents)


@dataclass(eq=False)
class Draft:
    document: Document
    scenario: Scenario
    patched: set[Steps]
    """The places whose mistake is already reported. Nothing more is said about them."""
    problems: list[Problem] = field(default_factory=list)
    _suggestions: dict[tuple[str, ...], str] = field(default_factory=dict, init=False)

    @cached_property
    def levels(self) -> list[Placed]:
        return list(_place(self.scenario.levels, ("levels",), ()))

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each top-level level's index in the list."""
        return {level.id: at for at, level in reversed(list(enumerate(self.scenario.levels)))}

    @cached_property
    def by_id(self) -> dict[str, Placed]:
        return {p.level.id: p for p in reversed(self.levels) if p.level.id != _UNKNOWN}

    @cached_property
    def _lost_ids(self) -> set[str]:
        ids = (lookup(level, ("id",)) for level in _written(self.document.data.get("levels")))
        return {str(name) for name in ids if name not in (None, MISSING)} - self.by_id.keys()

    def checksum(self) -> str:
        canonical = json.dumps(self.document.data, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()

    def intact(self, place: Steps) -> bool:
        return not any(patch[: len(place)] == place[: len(patch)] for patch in self.patched)

    def report(
        self, place: Steps, message: str, fix: str, severity: Severity = "error", within: int = 0
    ) -> None:
        if not any(place[:size] in self.patched for size in range(1, len(place) + 1)):
            line = self.document.line(place, within)
            self.problems.append(Problem(self.document.file, line, message, fix, severity))

    def unknown_level(self, name: str, *others: str) -> tuple[str, str] | None:
        """The message and fix for a name that is no level's, unless patching lost that level."""
        if name in self.by_id or name in self._lost_ids:
            return None
        key, fixes = (name, *others), self._suggestions
        if key not in fixes and len(fixes) < _MOST_SUGGESTIONS:
            fixes[key] = choices(name, [*reversed(self.by_id), *sorted(self._lost_ids), *others])
        return f"unknown level {quoted(name)}", fixes.get(key, "")


def read_draft(document: Document) -> tuple[Draft | None, list[Problem]]:
    """The draft, if enough of the file stands to make one, and the problems found on the way."""
    problems = list(document.problems)
    if document.root is None:
        return None, problems
    if (count := len([*_written(lookup(document.data, ("levels",)))])) > limits.MAX_LEVELS:
        message = f"{count:,} levels pass the limit of {limits.MAX_LEVELS:,}"
        fault = Fault(("levels",), message, "Use for_each, or move some to another scenario.")
        return None, [*problems, fault.problem(document)]
    data = json.loads(json.dumps(document.data))  # a copy in which aliases share nothing
    result = validate(Scenario, data)
    if isinstance(result, list):
        problems += [_with_kind_hint(fault).problem(document) for fault in result]
    patched: set[Steps] = set()
    for _ in range(_MOST_ROUNDS):
        if isinstance(result, Scenario):
            return Draft(document, result, patched), problems
        for fault in result:
            patched.update(_patch(data, fault))
        result = validate(Scenario, data)
    return None, problems


def _with_kind_hint(fault: Fault) -> Fault:
    if not (fault.unknown_key and fault.place[-3:-2] in (("levels",), ("fan_out",))):
        return fault
    kinds = [kind for kind, model in LEVEL_KINDS.items() if fault.place[-1] in model.model_fields]
    fix = f"It belongs to levels with kind: {' or '.join(kinds)}."
    return replace(fault, fix=fix, meant=None) if kinds else fault


def _patch(data: Any, fault: Fault) -> Iterator[Steps]:
    """Replace or remove a refused value, keeping list positions. Yields the places touched."""
    place = fault.place
    if place[-1:] == ("kind",) and place[-3:-2] in (("levels",), ("fan_out",)):
        place = place[:-1]  # without its kind, nothing but a level's id can be read
    holder = lookup(data, place[:-1])
    if not place or not isinstance(holder, dict | list):
        return
    key: Any = place[-1]
    if isinstance(holder, list) and len(place) > 1 and place[-2] in _ENTRY_STAND_INS:
        level_id = lookup(holder[key], ("id",))
        named = isinstance(level_id, str)
        holder[key] = {"id": level_id} if named else dict(_ENTRY_STAND_INS[place[-2]])
    elif isinstance(holder, list):
        yield from _patch(data, Fault(place[:-1], "", ""))
    elif fault.unknown_key:
        value = holder.pop(key, None)
        if fault.meant and fault.meant not in holder:
            holder[fault.meant] = value
            yield (*place[:-1], fault.meant)
    elif key in _STAND_INS:
        holder[key] = _STAND_INS[key]
    else:
        holder.pop(key, None)
    yield place


def _place(
    levels: Sequence[Level], place: Steps, parents: tuple[AggregatorLevel, ...]
) -> Iterator[Placed]:
    for index, level in enumerate(levels):
        yield Placed(level, (*place, index), parents)
        if isinstance(level, AggregatorLevel):
            yield from _place(level.fan_out, (*place, index, "fan_out"), (*parents, level))


def _written(levels: Any) -> Iterator[Any]:
    """Like `walk`, for levels that have not been validated."""
    for level in levels if isinstance(levels, list) else ():
        yield level
        yield from _written(lookup(level, ("fan_out",)))
