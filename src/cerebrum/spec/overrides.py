"""A tenant's partial scenario, merged over its base. Whatever is not listed here is refused."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from cerebrum.spec.plugin_registry import PluginRegistry, verifier_param_errors
from cerebrum.spec.bundle import LoadedScenario
from cerebrum.spec.documents import validate
from cerebrum.spec.names import JUDGE
from cerebrum.spec.paths import Steps, format_path
from cerebrum.spec.problems import Problem, choices, quoted
from cerebrum.spec.scenario import (
    AggregatorLevel,
    Budget,
    Compute,
    GateLevel,
    Level,
    LlmLevel,
    ModelConstraint,
    Scenario,
    Strict,
    SubJobLevel,
    VerifierUse,
    walk,
)
from cerebrum.spec.yaml_reader import Document

_M = TypeVar("_M", bound=Strict)

_ANY_LEVEL = ("verifiers", "max_retries")
_TUNABLE: dict[type[Strict], tuple[str, ...]] = {
    Scenario: ("budget", "levels"),
    Budget: tuple(Budget.model_fields),
    ModelConstraint: tuple(ModelConstraint.model_fields),
    VerifierUse: ("weight", "params"),
    LlmLevel: (
        *("model_constraint", "compute", "effort", "max_output_tokens", "max_turns"),
        *_ANY_LEVEL,
    ),
    AggregatorLevel: ("fan_out", "max_parallel", *_ANY_LEVEL),
    GateLevel: ("verifiers",),
}
_THRESHOLD = re.compile(r"(min|max)(imum|_\w+)?|(\w+_)?threshold")


@dataclass(frozen=True)
class Spot:
    """A key of the override: where it is in the file, and its path with ids for positions."""

    place: Steps = ()
    path: Steps = ()

    def __truediv__(self, key: str) -> Spot:
        return Spot((*self.place, key), (*self.path, key))

    def problem(self, document: Document, message: str, fix: str) -> Problem:
        name = format_path(self.path) or "the override"
        return Problem(document.file, document.line(self.place), f"{name} {message}", fix)


@dataclass(frozen=True)
class Merged:
    scenario: Scenario
    """The base with every change that was not refused."""
    problems: list[Problem]
    levels: dict[str, Spot]
    """Where each level that the override names is written."""


def merge(base: Scenario, override: Document, plugins: PluginRegistry) -> Merged:
    merger = _Merger(override, plugins)
    scenario = merger.model(base, override.data, Spot()) if override.root else base
    return Merged(scenario, merger.problems, merger.levels)


def with_scenario(loaded: LoadedScenario, scenario: Scenario) -> LoadedScenario:
    """`loaded` as an override has changed it. If nothing changed, neither does the checksum."""
    data = scenario.model_dump(mode="json")
    checksum = loaded.checksum
    if data != loaded.scenario.model_dump(mode="json"):
        checksum = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
    return loaded.model_copy(update={"scenario": scenario, "effective_checksum": checksum})


class _Merger:
    def __init__(self, document: Document, plugins: PluginRegistry) -> None:
        self._document, self._plugins = document, plugins
        self.problems = list(document.problems)
        self.levels: dict[str, Spot] = {}

    def model(self, base: _M, given: Any, at: Spot) -> _M:
        tunable, changes = _TUNABLE.get(type(base), _ANY_LEVEL), {}
        for key, value in self._items(given, at):
            if key not in type(base).model_fields:
                self._refuse(at / key, "is not a key here", choices(key, tunable))
            elif key in tunable:
                if (tuned := self._tuned(base, key, value, at / key)) is not None:
                    changes[key] = tuned
            elif not _restates(base, key, value):
                self._refuse(at / key, "cannot be overridden", _instead(base, key, tunable))
        # A copy keeps which fields were set, on which `asks_for_retries` depends.
        return base.model_copy(update=changes)

    def _tuned(self, base: Strict, key: str, value: Any, at: Spot) -> Any:
        """The key's new value, or None if it is refused."""
        current = getattr(base, key)
        if value is None:
            if current is not None:
                self._refuse(at, "cannot be removed", "Give it a value, or leave the key out.")
            return None
        if isinstance(current, Strict):
            return self.model(current, value, at)
        if key in ("levels", "fan_out"):
            return self._levels(current, value, at)
        if key == "verifiers":
            return self._verifiers(current, value, at)
        if isinstance(base, VerifierUse) and key == "params":
            return self._params(base, value, at)
        return None if _restates(base, key, value) else self._value(base, key, value, at)

    def _value(self, base: Strict, key: str, value: Any, at: Spot) -> Any:
        checked = validate(type(base), {**dict(base), key: value})
        if isinstance(checked, list):
            for fault in checked:
                spot = Spot(at.place[:-1] + fault.place, at.path[:-1] + fault.place)
                message = fault.message.removeprefix(format_path(fault.place)).lstrip(": ")
                self._refuse(spot, message, fault.fix)
        elif key == "compute" and value not in get_args(Compute):  # A template is a program.
            self._refuse(at, f"cannot be {quoted(value)}", choices(value, get_args(Compute)))
        elif isinstance(base, VerifierUse) and base.on_fail == "continue" and not value:
            self._refuse(at, "cannot be 0, which would remove a soft verifier", "Keep it above 0.")
        else:
            return getattr(checked, key)
        return None

    def _levels(self, base: list[Level], given: Any, at: Spot) -> list[Level]:
        """Ids are unique in a file, so a fan-out's child may be named without its parent."""
        known = dict.fromkeys(level.id for level in walk(base))
        found = self._entries(given, at, known, "level", self.levels)
        entries = {name: (entry, spot) for name, entry, spot in found}

        def rebuilt(level: Level) -> Level:
            if isinstance(level, AggregatorLevel):
                level = level.model_copy(update={"fan_out": list(map(rebuilt, level.fan_out))})
            return self.model(level, *entries[level.id]) if level.id in entries else level

        return list(map(rebuilt, base))

    def _verifiers(self, base: list[VerifierUse], given: Any, at: Spot) -> list[VerifierUse]:
        uses = {use.key: use for use in base}
        for name, entry, spot in self._entries(given, at, uses, "verifier", {}):
            uses[name] = self.model(uses[name], entry, spot)
        if any(use.weight for use in base) and not any(use.weight for use in uses.values()):
            message = "cannot all have the weight 0, which would leave the level without a score"
            self._refuse(at, message, "Keep one above 0.")
        return list(uses.values())

    def _params(self, use: VerifierUse, given: Any, at: Spot) -> dict[str, Any]:
        params = dict(use.params)
        for key, value in self._items(given, at):
            if key in params and params[key] == value:
                continue
            if use.name == JUDGE and key == "model_constraint":
                base = ModelConstraint.model_validate(params.get(key, {}))
                tuned = self.model(base, value, at / key)
                if dict(tuned) != dict(base):
                    params[key] = tuned.model_dump(exclude_unset=True)
            elif not (_THRESHOLD.fullmatch(key) and _is_number(params.get(key, 0))):
                fix = "Only numbers named min_*, max_* or *threshold can, and a judge's models."
                self._refuse(at / key, "cannot be overridden", fix)
            elif not _is_number(value):
                self._refuse(at / key, f"must be a number, not {quoted(value)}", "")
            elif key.startswith("min") and value <= 0 < params.get(key, 1):
                message = f"cannot be {value}, which would let anything pass"
                self._refuse(at / key, message, "Keep it above 0.")
            else:
                params[key] = value
        if params != use.params:
            for error in verifier_param_errors(self._plugins, use.name, params):
                self._refuse(at, f"do not suit {quoted(use.name)}: {error}", "")
        return params

    def _entries(
        self, given: Any, at: Spot, known: Collection[str], what: str, seen: dict[str, Spot]
    ) -> Iterator[tuple[str, dict[str, Any], Spot]]:
        """The entries of a list that merges by id, each without its id."""
        if not isinstance(given, list):
            self._refuse(at, f"must be a list, not {quoted(given)}", "Start each with '- id: '.")
            return
        if known and not given:
            self._refuse(at, f"is empty, but no {what} can be removed", "Leave the key out.")
        for index, entry in enumerate(given):
            name = entry.get("id") or entry.get("name") if isinstance(entry, dict) else None
            spot = Spot((*at.place, index), (*at.path, name if isinstance(name, str) else index))
            if not isinstance(name, str):
                self._refuse(spot, f"does not say which {what} it is", "Give it an id.")
            elif name not in known:
                message = f"is not in the scenario, and no {what} can be added"
                self._refuse(spot, message, choices(name, known))
            elif seen.setdefault(name, spot) != spot:
                self._refuse(spot, "is given twice", "Join the two.")
            else:
                yield name, {key: value for key, value in entry.items() if key != "id"}, spot

    def _items(self, given: Any, at: Spot) -> Iterator[tuple[str, Any]]:
        if isinstance(given, dict):
            yield from given.items()
        else:
            self._refuse(at, f"must be a mapping, not {quoted(given)}", "Write 'key: value' lines.")

    def _refuse(self, at: Spot, message: str, fix: str) -> None:
        self.problems.append(at.problem(self._document, message, fix))


def _restates(base: Strict, key: str, value: Any) -> bool:
    """Whether the base says the same already, so that an edited copy of it is an override."""
    if key == "max_retries" and isinstance(base, AggregatorLevel | SubJobLevel):
        return False  # These retry only when asked to, so writing the default is a change.
    dumps = (base.model_dump(include={key}, exclude_unset=only) for only in (True, False))
    return any(key in dump and dump[key] == value for dump in dumps) or getattr(base, key) == value


def _instead(base: Strict, key: str, tunable: tuple[str, ...]) -> str:
    if key in ("id", "version", "name"):
        return f"The scenario has {quoted(getattr(base, key))}."
    return f"What can be here: {', '.join(tunable)}."


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
