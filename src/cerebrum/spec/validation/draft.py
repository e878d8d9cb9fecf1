"""A scenario with its invalid parts replaced, so that the rest can still be checked."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from cerebrum import limits
from cerebrum.spec.paths import MISSING, KeyPath, lookup
from cerebrum.spec.problems import Problem, Severity, quoted, suggest
from cerebrum.spec.scenario import LEVEL_KINDS, AggregatorLevel, Level, Scenario
from cerebrum.spec.yaml.models import FieldError, validate
from cerebrum.spec.yaml.reader import Document

_UNKNOWN = "_unknown_"
_PLACEHOLDERS: dict[str | int, Any] = {
    **dict.fromkeys(("id", "name", "from", "to", "tool", "scenario"), _UNKNOWN),
    "version": "0.0.0",
    "connection": _UNKNOWN,
    "values": {},
    "fan_out": [{"id": _UNKNOWN}],
}
_ENTRY_PLACEHOLDERS: dict[str | int, Any] = {
    "levels": {"id": _UNKNOWN},
    "fan_out": {"id": _UNKNOWN},
    "edges": {"from": _UNKNOWN, "to": _UNKNOWN},
    "verifiers": {"name": _UNKNOWN},
    "scorers": {"name": _UNKNOWN},
}
_MAX_ROUNDS = 4
_MAX_SUGGESTIONS = 20  # Each one compares a name with every level's.


@dataclass(frozen=True)
class LocatedLevel:
    level: Level
    loc: KeyPath
    parents: tuple[AggregatorLevel, ...]

    @property
    def has_item(self) -> bool:
        return any(parent.for_each is not None for parent in self.parents)


@dataclass(eq=False)
class Draft:
    document: Document
    scenario: Scenario
    patched: set[KeyPath]
    """The locations of errors that are already reported. Further problems there are dropped."""
    problems: list[Problem] = field(default_factory=list)
    _suggestions: dict[tuple[str, ...], str] = field(default_factory=dict, init=False)

    @cached_property
    def levels(self) -> list[LocatedLevel]:
        return list(_locate(self.scenario.levels, ("levels",), ()))

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each top-level level's index in the list."""
        return {level.id: at for at, level in reversed(list(enumerate(self.scenario.levels)))}

    @cached_property
    def by_id(self) -> dict[str, LocatedLevel]:
        return {p.level.id: p for p in reversed(self.levels) if p.level.id != _UNKNOWN}

    @cached_property
    def _dropped_ids(self) -> set[str]:
        ids = (lookup(level, ("id",)) for level in _walk_raw(self.document.data.get("levels")))
        return {str(name) for name in ids if name not in (None, MISSING)} - self.by_id.keys()

    def dependencies(self, level: Level) -> set[str]:
        """Return the ids of all that the level depends on, directly or not."""
        found, pending = set[str](), list(level.depends_on)
        while pending:
            if (name := pending.pop()) not in found and name in self.by_id:
                found.add(name)
                pending += self.by_id[name].level.depends_on
        return found

    def unreadable_level(self, name: str, reader: LocatedLevel | None) -> tuple[str, str] | None:
        """Return the message and fix if `reader`, or else an edge, cannot read `levels.<name>`."""
        if (target := self.by_id.get(name)) is None:
            return self.unknown_level(name)
        lineage = (*reader.parents, reader.level) if reader else ()
        if not target.parents or any(name in self.dependencies(each) for each in lineage):
            return None
        parent = target.parents[-1]
        sibling = next((inner for outer, inner in pairwise(lineage) if outer is parent), None)
        # Without `depends_on`, a child of version 0.1.0 may read a sibling's previous visit.
        if sibling and sibling.id != name and (target.has_item or _uses_steps(parent)):
            message = f"'{sibling.id}' reads its sibling '{name}', which may not have run yet"
            return message, f"Add '{name}' to its depends_on."
        if target.has_item:
            owner = next(each.id for each in target.parents if each.for_each is not None)
            message = f"'{name}' runs once for each item, so levels.{name} cannot be read"
            return message, f"Read levels.{owner}.output instead."
        return None

    def checksum(self) -> str:
        canonical = json.dumps(self.document.data, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()

    def is_intact(self, loc: KeyPath) -> bool:
        return not any(patch[: len(loc)] == loc[: len(patch)] for patch in self.patched)

    def report(
        self, loc: KeyPath, message: str, fix: str, severity: Severity = "error", within: int = 0
    ) -> None:
        if not any(loc[:size] in self.patched for size in range(1, len(loc) + 1)):
            line = self.document.line(loc, within)
            self.problems.append(Problem(self.document.file, line, message, fix, severity))

    def unknown_level(self, name: str, *others: str) -> tuple[str, str] | None:
        """Return the message and fix if no level has this id, not even one that was patched out."""
        if name in self.by_id or name in self._dropped_ids:
            return None
        key, fixes = (name, *others), self._suggestions
        if key not in fixes and len(fixes) < _MAX_SUGGESTIONS:
            fixes[key] = suggest(name, [*reversed(self.by_id), *sorted(self._dropped_ids), *others])
        return f"unknown level {quoted(name)}", fixes.get(key, "")


def _uses_steps(parent: AggregatorLevel) -> bool:
    return any(
        child.depends_on or child.when or child.kind in ("set", "wait", "http")
        for child in parent.fan_out
    )


def read_draft(document: Document) -> tuple[Draft | None, list[Problem]]:
    """Return a draft, or None if too little of the file is valid, and the problems found."""
    problems = list(document.problems)
    if document.root is None:
        return None, problems
    if (count := len([*_walk_raw(lookup(document.data, ("levels",)))])) > limits.MAX_LEVELS:
        message = f"{count:,} levels pass the limit of {limits.MAX_LEVELS:,}"
        error = FieldError(("levels",), message, "Use for_each, or move some to another scenario.")
        return None, [*problems, error.problem(document)]
    data = json.loads(json.dumps(document.data))  # a copy in which aliases share nothing
    result = validate(Scenario, data)
    if isinstance(result, list):
        problems += [_with_kind_hint(error).problem(document) for error in result]
    patched: set[KeyPath] = set()
    for _ in range(_MAX_ROUNDS):
        if isinstance(result, Scenario):
            return Draft(document, result, patched), problems
        for error in result:
            patched.update(_patch(data, error))
        result = validate(Scenario, data)
    return None, problems


def _with_kind_hint(error: FieldError) -> FieldError:
    if not (error.unknown_key and error.loc[-3:-2] in (("levels",), ("fan_out",))):
        return error
    kinds = [kind for kind, model in LEVEL_KINDS.items() if error.loc[-1] in model.model_fields]
    fix = f"It belongs to levels with kind: {' or '.join(kinds)}."
    return replace(error, fix=fix, suggestion=None) if kinds else error


def _patch(data: Any, error: FieldError) -> Iterator[KeyPath]:
    """Replace or remove an invalid value, keeping list positions. Yield the changed locations."""
    loc = error.loc
    if loc[-1:] == ("kind",) and loc[-3:-2] in (("levels",), ("fan_out",)):
        loc = loc[:-1]  # without its kind, nothing but a level's id can be read
    parent = lookup(data, loc[:-1])
    if not loc or not isinstance(parent, dict | list):
        return
    key: Any = loc[-1]
    if isinstance(parent, list) and len(loc) > 1 and loc[-2] in _ENTRY_PLACEHOLDERS:
        level_id = lookup(parent[key], ("id",))
        named = isinstance(level_id, str)
        parent[key] = {"id": level_id} if named else dict(_ENTRY_PLACEHOLDERS[loc[-2]])
    elif isinstance(parent, list):
        yield from _patch(data, FieldError(loc[:-1], "", ""))
    elif error.unknown_key:
        value = parent.pop(key, None)
        if error.suggestion and error.suggestion not in parent:
            parent[error.suggestion] = value
            yield (*loc[:-1], error.suggestion)
    elif key in _PLACEHOLDERS:
        parent[key] = _PLACEHOLDERS[key]
    else:
        parent.pop(key, None)
    yield loc


def _locate(
    levels: Sequence[Level], loc: KeyPath, parents: tuple[AggregatorLevel, ...]
) -> Iterator[LocatedLevel]:
    for index, level in enumerate(levels):
        yield LocatedLevel(level, (*loc, index), parents)
        if isinstance(level, AggregatorLevel):
            yield from _locate(level.fan_out, (*loc, index, "fan_out"), (*parents, level))


def _walk_raw(levels: Any) -> Iterator[Any]:
    """Like `walk`, for levels that have not been validated."""
    for level in levels if isinstance(levels, list) else ():
        yield level
        yield from _walk_raw(lookup(level, ("fan_out",)))
