"""The rules of a planner's plan: what makes one valid, and how a step reads another's result."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cerebrum.errors import CerebrumError
from cerebrum.payloads.brain import Task
from cerebrum.spec.paths import MISSING, lookup
from cerebrum.spec.problems import quoted

MAX_TASKS = 20
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_REFERENCE = re.compile(r"\$([\w-]+)((?:\.[\w-]+|\[[0-9]{1,9}\])*)")
_OWN_LEVELS = ("route", "classify", "plan", "arguments", "answer", "reply", "context")


def level_id(task: Task) -> str:
    """No step can be mistaken for one of the Brain's own levels, or for another step."""
    clashes = task.capability is not None and task.id in _OWN_LEVELS
    return f"{task.id}(step)" if clashes else task.id


def read_tasks(steps: Sequence[Mapping[str, Any]]) -> list[Task]:
    """A step also depends on any whose result its arguments name."""
    tasks = [Task.model_validate(step) for step in steps]
    ids = {task.id for task in tasks}
    for task in tasks:
        named = (name for name in _references(task.arguments) if name in ids)
        task.depends_on = list(dict.fromkeys([*task.depends_on, *named]))
        task.request = task.request or None
    return tasks


def problems(tasks: Sequence[Task], enabled: Collection[str]) -> Iterator[str]:
    if len(tasks) > MAX_TASKS:
        yield f"it has {len(tasks)} steps, and the limit is {MAX_TASKS}"
        return
    ids = [task.id for task in tasks]
    for at, task in enumerate(tasks):
        name = quoted(task.id)
        if not _ID.fullmatch(task.id):
            yield f"the id {name} is not up to 64 letters, digits, _ and -"
        if task.id in ids[:at]:
            yield f"two steps have the id {name}"
        if task.capability not in enabled:
            yield f"step {name} uses {quoted(task.capability)}, which is no enabled capability"
        for other in [other for other in task.depends_on if other not in ids][:3]:
            yield f"step {name} depends on {quoted(other)}, which is not a step"
    try:
        TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
    except CycleError as error:
        yield f"its steps depend on each other in a circle: {quoted(error.args[1])}"


def resolved(value: Any, results: Mapping[str, Any]) -> Any:
    """With each `$step` or `$step.field` replaced. What is put in is never read again."""
    if isinstance(value, dict):
        return {key: resolved(item, results) for key, item in value.items()}
    if isinstance(value, list):
        return [resolved(item, results) for item in value]
    named = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
    if not named or named[1] not in results:
        return value
    found = results[named[1]]
    for key in re.findall(r"[\w-]+", named[2]):
        is_index = isinstance(found, list) and key.isdecimal()
        found = lookup(found, [int(key) if is_index else key])
    if found is MISSING:
        raise CerebrumError("invalid_arguments", f"there is no {quoted(value)} in that result.")
    return found


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)
    elif isinstance(value, str) and (named := _REFERENCE.fullmatch(value)):
        yield named[1]
