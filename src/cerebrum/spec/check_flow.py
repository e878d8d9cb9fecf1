"""Checks on how levels follow one another: ids, edges, retries and reachability."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from itertools import pairwise

from cerebrum.errors import InputError
from cerebrum.spec import conditions
from cerebrum.spec.draft import Draft, Placed
from cerebrum.spec.paths import Steps
from cerebrum.spec.scenario import END, FAIL, Edge, GateLevel, SubJobLevel

_Exits = dict[str, list[tuple[Steps, Edge]]]


def check_flow(draft: Draft) -> None:
    before = len(draft.problems)
    _check_ids(draft)
    exits: _Exits = defaultdict(list)
    for index, edge in enumerate(draft.scenario.edges):
        _check_name(draft, ("edges", index, "from"), edge.source)
        _check_name(draft, ("edges", index, "to"), edge.to, END, FAIL)
        exits[edge.source].append((("edges", index), edge))
    for placed in draft.levels:
        _check_retry_targets(draft, placed)
    # With a name wrong, the shape of the flow is a guess, and what follows would be noise.
    if len(draft.problems) == before and not any(map(_shapes_flow, draft.patched)):
        _check_reachable(draft, exits)
        for source in draft.positions.keys() & exits.keys():
            _check_siblings(draft, source, exits)
            _check_dead_edges(draft, exits[source])
    for index, edge in enumerate(draft.scenario.edges):
        _check_bounded(draft, ("edges", index), edge)


def _shapes_flow(place: Steps) -> bool:
    whole_entry = place[0] in ("levels", "edges") and len(place) <= 2
    return whole_entry or place[-1] in ("from", "to", "escalate_to") or place[2:] == ("id",)


def _check_ids(draft: Draft) -> None:
    for placed in draft.levels:
        name, place = placed.level.id, (*placed.place, "id")
        first = draft.by_id.get(name, placed)
        if name in (END, FAIL):
            draft.report(place, f"'{name}' is reserved for edges to lead to", "Rename the level.")
        elif first is not placed:
            fix = f"Rename this one, or the one on line {draft.document.line(first.place)}."
            draft.report(place, f"duplicate level id '{name}'", fix)


def _check_name(draft: Draft, place: Steps, name: str, *others: str) -> None:
    if name in draft.positions or name in others:
        return
    if child := draft.by_id.get(name):
        message = f"'{place[-1]}' names '{name}', which is inside an aggregator"
        draft.report(place, message, f"Name the top-level '{child.parents[0].id}' instead.")
    elif unknown := draft.unknown_level(name, *others):
        draft.report(place, f"{unknown[0]} in '{place[-1]}'", unknown[1])


def _check_bounded(draft: Draft, place: Steps, edge: Edge) -> None:
    at = draft.positions
    joins_levels = edge.source in at and edge.to in at
    if joins_levels and at[edge.to] <= at[edge.source] and edge.max_visits is None:
        message = f"the edge from '{edge.source}' back to '{edge.to}' makes an unbounded loop"
        fix = "Add max_visits: the number of times a job may take it."
        if draft.intact((*place, "from")):
            draft.report((*place, "max_visits"), message, fix)


def _check_retry_targets(draft: Draft, placed: Placed) -> None:
    level, at = placed.level, draft.positions
    for key, name in (("retry_from", level.retry_from), ("escalate_to", level.escalate_to)):
        place = (*placed.place, key)
        if name is None:
            continue
        if placed.parents:
            message = f"'{level.id}' is inside an aggregator, so it cannot have {key}"
            draft.report(place, message, f"Put it on '{placed.parents[0].id}'.")
        elif key == "retry_from" and at.get(name, -1) > at[level.id]:
            message = f"retry_from names '{name}', which comes after '{level.id}'"
            draft.report(place, message, "Name this level or an earlier one.")
        else:
            _check_name(draft, place, name)


def _check_reachable(draft: Draft, exits: _Exits) -> None:
    levels, at = draft.scenario.levels, draft.positions
    reached, waiting = set(), [0]
    while waiting:
        index = waiting.pop()
        if index in reached or index == len(levels):
            continue
        reached.add(index)
        level = levels[index]
        edges = exits.get(level.id, [])
        names = (level.escalate_to, level.retry_from, *(edge.to for _, edge in edges))
        waiting += [at[name] for name in names if name in at]
        if not edges:
            waiting.append(index + 1)
    for index, level in enumerate(levels):
        if index not in reached:
            fix = "Add an edge to it, or remove it. A level with edges follows only those."
            draft.report(("levels", index), f"the level '{level.id}' is unreachable", fix)


def _check_siblings(draft: Draft, source: str, exits: _Exits) -> None:
    levels, at = draft.scenario.levels, draft.positions
    branches = sorted({at[e.to] for _, e in exits[source] if at.get(e.to, -1) > at[source]})
    for start, sibling in pairwise(branches):
        if not any(level.id in exits for level in levels[start:sibling]):
            last, following = levels[sibling - 1].id, levels[sibling].id
            message = (
                f"the branch from '{source}' to '{levels[start].id}' "
                f"runs on into its sibling '{following}'"
            )
            fix = f"Add an edge from '{last}': to end, or to '{following}' if that is meant."
            draft.report(("levels", sibling - 1), message, fix, "warning")


def _check_dead_edges(draft: Draft, edges: list[tuple[Steps, Edge]]) -> None:
    shadows: dict[str | None, int] = {}
    for place, edge in edges:
        with suppress(InputError):  # bad syntax is reported with the other condition checks
            if reason := _never_taken(draft, edge, shadows):
                fix = "Reorder the edges, change its condition, or remove it."
                draft.report(place, f"this edge can never be taken: {reason}", fix, "warning")
        if edge.max_visits is None and draft.intact(place):
            shadows.setdefault(edge.when, draft.document.line(place))


def _never_taken(draft: Draft, edge: Edge, shadows: dict[str | None, int]) -> str | None:
    when = edge.when
    if when and not conditions.reads(when) and not conditions.evaluate(when, {}):
        return "its condition is always false"
    if when in shadows:
        return f"the edge on line {shadows[when]} always wins"
    # A rejection skips the edges that do not test for it, unconditional ones included.
    can_reject = isinstance(draft.by_id[edge.source].level, GateLevel | SubJobLevel)
    if None in shadows and not (
        when and can_reject and conditions.tests_rejection(when, edge.source)
    ):
        return f"the edge on line {shadows[None]} has no condition"
    return None
