"""Works out what a person approved in a finished job, in the shape of the job's output."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import takewhile
from typing import Any, NamedTuple

from cerebrum.spec.paths import MISSING, KeyPath, format_path, lookup
from cerebrum.util.values import answer_key

# If a job ends with these, an experiment scores the work before them.
_PASSED_OVER = ("http", "wait", "verify")


class FinishedLevel(NamedTuple):
    """A visit to a top-level level that gave an output."""

    id: str
    kind: str
    output: Any


class HumanDecision(NamedTuple):
    """The last decision at a gate, which a person approved or answered."""

    position: int
    """The index of the finished level that is the gate, or that holds it."""
    proposed: dict[str, Any] | None = None
    approved: dict[str, Any] | None = None
    answer: str | None = None
    options: Sequence[str] = ()


class ApprovedOutput(NamedTuple):
    value: Any
    advice: str | None = None
    """What the scenario needs before its output can be compared with `value`."""


class NotApproved(Exception):
    """The job's output cannot be taken as right. The message says why."""


def approved_output(
    output: Any, levels: Sequence[FinishedLevel], decisions: Sequence[HumanDecision]
) -> ApprovedOutput:
    """Return the output with the person's corrections, and without what came after the gate."""
    first, last = min(d.position for d in decisions), max(d.position for d in decisions)
    # A `set` level only rearranges what it is given. Any other does work that nobody has seen.
    end = last + 1 + len(list(takewhile(lambda level: level.kind == "set", levels[last + 1 :])))
    seen = [level.output for level in levels[:end] if level.kind != "verify"]
    advice = None
    if not _contains(seen, output):
        is_one_level = any(output == level.output for level in levels if level.kind != "set")
        members = output.items() if isinstance(output, dict) and not is_one_level else ()
        if kept := {key: member for key, member in members if _contains(seen, member)}:
            if later := ", ".join(f"`{key}`" for key in output if key not in kept):
                advice = (
                    f"`expected` leaves out {later}, which nobody saw. Use the scorer `fields`."
                )
            output = kept
        else:
            path, output = _latest_work(levels[:end])
            if not is_one_level or any(level.kind not in _PASSED_OVER for level in levels[end:]):
                advice = (
                    "The job's output was made after the gate. "
                    f"To score what was approved, set `output: {format_path(path)}`."
                )
    before = [level.output for level in levels[:first]]
    after = [level.output for level in levels[first:end]]
    return ApprovedOutput(_corrected(output, decisions, before, after), advice)


def _latest_work(levels: Sequence[FinishedLevel]) -> tuple[KeyPath, Any]:
    """Return the output that the job would have had if it had ended here, with its path."""
    for level in reversed(levels):
        path = ("values",) if level.kind == "human_approval" else ()
        if (
            level.kind not in ("verify", "wait")
            and (work := lookup(level.output, path)) is not MISSING
        ):
            return ("levels", level.id, "output", *path), work
    raise NotApproved("the gate came before any work")


def _corrected(
    output: Any, decisions: Sequence[HumanDecision], before: list[Any], after: list[Any]
) -> Any:
    """Apply the corrections. The outputs of the levels are `before` the first gate, or `after`."""
    parts = list(output.values()) if isinstance(output, dict) else [output]
    is_draft = _contains(before, output) or not all(_contains(after, part) for part in parts)
    root = [deepcopy(output)]
    forms = [decision.approved for decision in decisions if decision.approved is not None]
    for decision in decisions:
        if decision.approved is not None:
            changes = _changes(decision.proposed or {}, decision.approved)
            missed = [each.old for each in changes if not _apply(root, each, decision, forms)]
            is_field = _contains(decision.approved, root[0])
            # A proposal that no level gave as it is may have been made from the output.
            if is_draft and any(
                _contains(root, old) or not (is_field or _contains(before, old)) for old in missed
            ):
                raise NotApproved("the output does not show what a person corrected")
        elif decision.answer is not None and is_draft and not _contains(root, decision.answer):
            options = set(map(answer_key, decision.options))
            found = [path for path, value in _nodes(root, forms) if answer_key(value) in options]
            if len(found) != 1:
                raise NotApproved("a person answered the gate, and did not approve")
            _replace(root, found[0], decision.answer)
    return root[0]


class _Change(NamedTuple):
    path: KeyPath
    old: Any
    new: Any


def _changes(old: Any, new: Any, path: KeyPath = ()) -> Iterator[_Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), (*path, key))
    elif not _is_same(old, new):
        yield _Change(path, old, new)


def _apply(root: list[Any], change: _Change, decision: HumanDecision, forms: list[Any]) -> bool:
    """Put a corrected value where the proposed one is. Return whether the output now has it."""
    found = [path for path, value in _nodes(root, forms) if _is_same(value, change.old)]
    named = [path for path in found if path[-len(change.path) :] == change.path]
    # A form's field may have another name than the output's. Its value then has to identify it.
    is_distinct = change.old not in (None, "") and not _contains(decision.approved, change.old)
    if len(places := named or (found if is_distinct else [])) == 1:
        _replace(root, places[0], change.new)
        return True
    return not named and (change.old in (None, "") or _contains(root, change.new))


def _replace(root: list[Any], path: KeyPath, value: Any) -> None:
    lookup(root, path[:-1])[path[-1]] = deepcopy(value)


def _nodes(value: Any, skipped: list[Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield each value inside this one with its path, except in those that are `skipped`."""
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if member not in skipped:
                yield (*path, key), member
                yield from _nodes(member, skipped, (*path, key))


def _contains(container: Any, value: Any) -> bool:
    return any(_is_same(member, value) for _, member in _nodes([container], [MISSING]))


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        return one.strip() == other.strip()
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
