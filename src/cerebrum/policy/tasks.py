"""Validating a planner's plan, and resolving one task's references to another's result."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.state.brain import Task
from cerebrum.spec.paths import MISSING, lookup
from cerebrum.spec.problems import quoted
from cerebrum.util.values import strings_in

MAX_TASKS = 20
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_REFERENCE = re.compile(r"\$([\w-]+)((?:\.[\w-]+|\[[0-9]{1,9}\])*)")
_BRAIN_LEVELS = ("route", "classify", "plan", "arguments", "answer", "reply", "context")


def level_id(task: Task) -> str:
    """Return a task's level id, which cannot clash with a Brain level or another task."""
    clashes = task.capability is not None and task.id in _BRAIN_LEVELS
    return f"{task.id}(step)" if clashes else task.id


def read_tasks(steps: Sequence[Mapping[str, Any]]) -> list[Task]:
    """Parse a plan's steps. A task also depends on any whose result its arguments name."""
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
    for index, task in enumerate(tasks):
        name = quoted(task.id)
        if not _ID.fullmatch(task.id):
            yield f"the id {name} is not up to 64 letters, digits, _ and -"
        if task.id in ids[:index]:
            yield f"two steps have the id {name}"
        if task.capability not in enabled:
            yield f"step {name} uses {quoted(task.capability)}, which is no enabled capability"
        for other in [other for other in task.depends_on if other not in ids][:3]:
            yield f"step {name} depends on {quoted(other)}, which is not a step"
    try:
        TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
    except CycleError as error:
        yield f"its steps depend on each other in a circle: {quoted(error.args[1])}"


def resolve_references(value: Any, results: Mapping[str, Any]) -> Any:
    """Replace each `$step` or `$step.field`. Substituted values are not scanned again."""
    if isinstance(value, dict):
        return {key: resolve_references(item, results) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve_references(item, results) for item in value]
    named = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
    if not named or named[1] not in results:
        return value
    result = results[named[1]]
    for key in re.findall(r"[\w-]+", named[2]):
        is_index = isinstance(result, list) and key.isdecimal()
        result = lookup(result, [int(key) if is_index else key])
    if result is MISSING:
        raise CerebrumError(
            ErrorCode.INVALID_ARGUMENTS, f"there is no {quoted(value)} in that result."
        )
    return result


def _references(value: Any) -> Iterator[str]:
    return (named[1] for text in strings_in(value) if (named := _REFERENCE.fullmatch(text)))
