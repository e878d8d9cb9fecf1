"""Merging a tenant's override into a scenario. Only the keys listed here can be overridden."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from cerebrum.spec.bundle import LoadedScenario
from cerebrum.spec.names import JUDGE
from cerebrum.spec.paths import KeyPath, format_path
from cerebrum.spec.plugin_registry import PluginRegistry, verifier_param_errors
from cerebrum.spec.problems import Problem, quoted, suggest
from cerebrum.spec.scenario import (
    AggregatorLevel,
    Budget,
    Compute,
    GateLevel,
    HttpLevel,
    Level,
    LlmLevel,
    ModelConstraint,
    Scenario,
    SetLevel,
    StrictModel,
    SubJobLevel,
    VerifierUse,
    WaitLevel,
    walk,
)
from cerebrum.spec.yaml.models import validate
from cerebrum.spec.yaml.reader import Document

_M = TypeVar("_M", bound=StrictModel)

_ANY_LEVEL = ("verifiers", "max_retries")
_MODEL_KEYS = ("model_constraint", "compute", "effort")
_OVERRIDABLE: dict[type[StrictModel], tuple[str, ...]] = {
    Scenario: ("budget", "levels"),
    Budget: tuple(Budget.model_fields),
    ModelConstraint: tuple(ModelConstraint.model_fields),
    VerifierUse: ("weight", "params"),
    LlmLevel: (
        *_MODEL_KEYS,
        *("max_output_tokens", "max_turns", "temperature", "top_p"),
        *_ANY_LEVEL,
    ),
    AggregatorLevel: ("fan_out", "max_parallel", *_ANY_LEVEL),
    # More retries would ask, wait or send again.
    **dict.fromkeys((GateLevel, HttpLevel, SetLevel, WaitLevel), ("verifiers",)),
}
_THRESHOLD = re.compile(r"(min|max)(imum|_\w+)?|(\w+_)?threshold")


@dataclass(frozen=True)
class OverrideKey:
    """A key of the override: its location in the file, and its path with ids for indexes."""

    loc: KeyPath = ()
    path: KeyPath = ()

    def __truediv__(self, key: str) -> OverrideKey:
        return OverrideKey((*self.loc, key), (*self.path, key))

    def problem(self, document: Document, message: str, fix: str) -> Problem:
        name = format_path(self.path) or "the override"
        return Problem(document.file, document.line(self.loc), f"{name} {message}", fix)


@dataclass(frozen=True)
class MergedOverride:
    scenario: Scenario
    """The base scenario with every valid change applied."""
    problems: list[Problem]
    levels: dict[str, OverrideKey]
    """The key of each level that the override names."""


def merge(base: Scenario, override: Document, plugins: PluginRegistry) -> MergedOverride:
    merger = _Merger(override, plugins)
    scenario = merger.merge(base, override.data, OverrideKey()) if override.root else base
    return MergedOverride(scenario, merger.problems, merger.levels)


def with_scenario(loaded: LoadedScenario, scenario: Scenario) -> LoadedScenario:
    """Return `loaded` with the merged scenario. The checksum changes only if the scenario did."""
    data = scenario.model_dump(mode="json")
    checksum = loaded.checksum
    if data != loaded.scenario.model_dump(mode="json"):
        checksum = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
    return loaded.model_copy(update={"scenario": scenario, "effective_checksum": checksum})


class _Merger:
    def __init__(self, document: Document, plugins: PluginRegistry) -> None:
        self._document, self._plugins = document, plugins
        self.problems = list(document.problems)
        self.levels: dict[str, OverrideKey] = {}

    def merge(self, base: _M, given: Any, at: OverrideKey) -> _M:
        allowed, changes = _OVERRIDABLE.get(type(base), _ANY_LEVEL), {}
        for key, value in self._items(given, at):
            if key not in type(base).model_fields:
                self._report(at / key, "is not a key here", suggest(key, allowed))
            elif key in allowed:
                if (merged := self._merge_key(base, key, value, at / key)) is not None:
                    changes[key] = merged
            elif not _is_same(base, key, value):
                self._report(at / key, "cannot be overridden", _fix_for(base, key, allowed))
        # A copy keeps which fields were set, on which `asks_for_retries` depends.
        return base.model_copy(update=changes)

    def _merge_key(self, base: StrictModel, key: str, value: Any, at: OverrideKey) -> Any:
        """Return the key's new value, or None if it is invalid."""
        current = getattr(base, key)
        if value is None:
            if current is not None:
                self._report(at, "cannot be removed", "Give it a value, or leave the key out.")
            return None
        if isinstance(current, StrictModel):
            return self.merge(current, value, at)
        if key in ("levels", "fan_out"):
            return self._levels(current, value, at)
        if key == "verifiers":
            return self._verifiers(current, value, at)
        if isinstance(base, VerifierUse) and key == "params":
            return self._params(base, value, at)
        return None if _is_same(base, key, value) else self._value(base, key, value, at)

    def _value(self, base: StrictModel, key: str, value: Any, at: OverrideKey) -> Any:
        result = validate(type(base), {**dict(base), key: value})
        if isinstance(result, list):
            for error in result:
                where = OverrideKey(at.loc[:-1] + error.loc, at.path[:-1] + error.loc)
                message = error.message.removeprefix(format_path(error.loc)).lstrip(": ")
                self._report(where, message, error.fix)
        elif key == "compute" and value not in get_args(Compute):  # A template is a program.
            self._report(at, f"cannot be {quoted(value)}", suggest(value, get_args(Compute)))
        elif isinstance(base, VerifierUse) and base.on_fail == "continue" and not value:
            self._report(at, "cannot be 0, which would remove a soft verifier", "Keep it above 0.")
        else:
            return getattr(result, key)
        return None

    def _levels(self, base: list[Level], given: Any, at: OverrideKey) -> list[Level]:
        """Merge levels by id. Ids are unique in a file, so a child needs no parent entry."""
        known = dict.fromkeys(level.id for level in walk(base))
        matches = self._entries(given, at, known, "level", self.levels)
        entries = {name: (entry, where) for name, entry, where in matches}

        def rebuild(level: Level) -> Level:
            if isinstance(level, AggregatorLevel):
                level = level.model_copy(update={"fan_out": list(map(rebuild, level.fan_out))})
            # So that an override written before a level was split off still limits its models.
            leader = level.metadata.get("overridden_with")
            if isinstance(level, LlmLevel) and isinstance(leader, str) and leader in entries:
                entry, where = entries[leader]
                shared = {key: entry[key] for key in _MODEL_KEYS if key in entry}
                # Its problems are reported once, for the level that it names.
                level = _Merger(self._document, self._plugins).merge(level, shared, where)
            return self.merge(level, *entries[level.id]) if level.id in entries else level

        return list(map(rebuild, base))

    def _verifiers(self, base: list[VerifierUse], given: Any, at: OverrideKey) -> list[VerifierUse]:
        uses = {use.key: use for use in base}
        for name, entry, where in self._entries(given, at, uses, "verifier", {}):
            uses[name] = self.merge(uses[name], entry, where)
        if any(use.weight for use in base) and not any(use.weight for use in uses.values()):
            message = "cannot all have the weight 0, which would leave the level without a score"
            self._report(at, message, "Keep one above 0.")
        return list(uses.values())

    def _params(self, use: VerifierUse, given: Any, at: OverrideKey) -> dict[str, Any]:
        params = dict(use.params)
        for key, value in self._items(given, at):
            if key in params and params[key] == value:
                continue
            if use.name == JUDGE and key == "model_constraint":
                base = ModelConstraint.model_validate(params.get(key, {}))
                merged = self.merge(base, value, at / key)
                if dict(merged) != dict(base):
                    params[key] = merged.model_dump(exclude_unset=True)
            elif not (_THRESHOLD.fullmatch(key) and _is_number(params.get(key, 0))):
                fix = "Only numbers named min_*, max_* or *threshold can, and a judge's models."
                self._report(at / key, "cannot be overridden", fix)
            elif not _is_number(value):
                self._report(at / key, f"must be a number, not {quoted(value)}", "")
            elif key.startswith("min") and value <= 0 < params.get(key, 1):
                message = f"cannot be {value}, which would let anything pass"
                self._report(at / key, message, "Keep it above 0.")
            else:
                params[key] = value
        if params != use.params:
            for error in verifier_param_errors(self._plugins, use.name, params):
                self._report(at, f"do not suit {quoted(use.name)}: {error}", "")
        return params

    def _entries(
        self,
        given: Any,
        at: OverrideKey,
        known: Collection[str],
        kind: str,
        seen: dict[str, OverrideKey],
    ) -> Iterator[tuple[str, dict[str, Any], OverrideKey]]:
        """Yield the entries of a list that merges by id, each without its id."""
        if not isinstance(given, list):
            self._report(at, f"must be a list, not {quoted(given)}", "Start each with '- id: '.")
            return
        if known and not given:
            self._report(at, f"is empty, but no {kind} can be removed", "Leave the key out.")
        for index, entry in enumerate(given):
            name = entry.get("id") or entry.get("name") if isinstance(entry, dict) else None
            where = OverrideKey(
                (*at.loc, index), (*at.path, name if isinstance(name, str) else index)
            )
            if not isinstance(name, str):
                self._report(where, f"does not say which {kind} it is", "Give it an id.")
            elif name not in known:
                message = f"is not in the scenario, and no {kind} can be added"
                self._report(where, message, suggest(name, known))
            elif seen.setdefault(name, where) != where:
                self._report(where, "is given twice", "Join the two.")
            else:
                yield name, {key: value for key, value in entry.items() if key != "id"}, where

    def _items(self, given: Any, at: OverrideKey) -> Iterator[tuple[str, Any]]:
        if isinstance(given, dict):
            yield from given.items()
        else:
            self._report(at, f"must be a mapping, not {quoted(given)}", "Write 'key: value' lines.")

    def _report(self, at: OverrideKey, message: str, fix: str) -> None:
        self.problems.append(at.problem(self._document, message, fix))


def _is_same(base: StrictModel, key: str, value: Any) -> bool:
    """Whether the base already has this value. This lets an edited copy serve as an override."""
    if key == "max_retries" and isinstance(base, AggregatorLevel | SubJobLevel):
        return False  # These retry only when asked to, so writing the default is a change.
    dumps = (base.model_dump(include={key}, exclude_unset=only) for only in (True, False))
    return any(key in dump and dump[key] == value for dump in dumps) or getattr(base, key) == value


def _fix_for(base: StrictModel, key: str, allowed: tuple[str, ...]) -> str:
    if key in ("id", "version", "name"):
        return f"The scenario has {quoted(getattr(base, key))}."
    return f"What can be here: {', '.join(allowed)}."


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
