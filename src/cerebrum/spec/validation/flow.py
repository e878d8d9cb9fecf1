"""Checks on control flow: ids, edges, retries and reachability."""

from collections import defaultdict
from contextlib import suppress
from itertools import pairwise

from cerebrum.errors import InputError
from cerebrum.spec.conditions import evaluator
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.scenario import END, FAIL, Edge, GateLevel, SubJobLevel
from cerebrum.spec.validation.draft import Draft, LocatedLevel

_Exits = dict[str, list[tuple[KeyPath, Edge]]]


def check_flow(draft: Draft) -> None:
    before = len(draft.problems)
    _check_level_ids(draft)
    exits: _Exits = defaultdict(list)
    for index, edge in enumerate(draft.scenario.edges):
        _check_name(draft, ("edges", index, "from"), edge.source)
        _check_name(draft, ("edges", index, "to"), edge.to, END, FAIL)
        exits[edge.source].append((("edges", index), edge))
    for located in draft.levels:
        _check_retry_targets(draft, located)
    # If a name is wrong the graph is unknown, and these checks would report false problems.
    if len(draft.problems) == before and not any(map(_affects_flow, draft.patched)):
        _check_reachable(draft, exits)
        for source in draft.positions.keys() & exits.keys():
            _check_siblings(draft, source, exits)
            _check_dead_edges(draft, exits[source])
    for index, edge in enumerate(draft.scenario.edges):
        _check_bounded(draft, ("edges", index), edge)


def _affects_flow(loc: KeyPath) -> bool:
    whole_entry = loc[0] in ("levels", "edges") and len(loc) <= 2
    return whole_entry or loc[-1] in ("from", "to", "escalate_to") or loc[2:] == ("id",)


def _check_level_ids(draft: Draft) -> None:
    for located in draft.levels:
        name, loc = located.level.id, (*located.loc, "id")
        first = draft.by_id.get(name, located)
        if name in (END, FAIL):
            draft.report(loc, f"'{name}' is reserved for edges to lead to", "Rename the level.")
        elif first is not located:
            fix = f"Rename this one, or the one on line {draft.document.line(first.loc)}."
            draft.report(loc, f"duplicate level id '{name}'", fix)


def _check_name(draft: Draft, loc: KeyPath, name: str, *others: str) -> None:
    if name in draft.positions or name in others:
        return
    if child := draft.by_id.get(name):
        message = f"'{loc[-1]}' names '{name}', which is inside an aggregator"
        draft.report(loc, message, f"Name the top-level '{child.parents[0].id}' instead.")
    elif unknown := draft.unknown_level(name, *others):
        draft.report(loc, f"{unknown[0]} in '{loc[-1]}'", unknown[1])


def _check_bounded(draft: Draft, loc: KeyPath, edge: Edge) -> None:
    index = draft.positions
    joins_levels = edge.source in index and edge.to in index
    if joins_levels and index[edge.to] <= index[edge.source] and edge.max_visits is None:
        message = f"the edge from '{edge.source}' back to '{edge.to}' makes an unbounded loop"
        fix = "Add max_visits: the number of times a job may take it."
        if draft.is_intact((*loc, "from")):
            draft.report((*loc, "max_visits"), message, fix)


def _check_retry_targets(draft: Draft, located: LocatedLevel) -> None:
    level, index = located.level, draft.positions
    for key, name in (("retry_from", level.retry_from), ("escalate_to", level.escalate_to)):
        loc = (*located.loc, key)
        if name is None:
            continue
        if located.parents:
            message = f"'{level.id}' is inside an aggregator, so it cannot have {key}"
            draft.report(loc, message, f"Put it on '{located.parents[0].id}'.")
        elif key == "retry_from" and index.get(name, -1) > index[level.id]:
            message = f"retry_from names '{name}', which comes after '{level.id}'"
            draft.report(loc, message, "Name this level or an earlier one.")
        else:
            _check_name(draft, loc, name)


def _check_reachable(draft: Draft, exits: _Exits) -> None:
    levels, positions = draft.scenario.levels, draft.positions
    reached, pending = set(), [0]
    while pending:
        index = pending.pop()
        if index in reached or index == len(levels):
            continue
        reached.add(index)
        level = levels[index]
        edges = exits.get(level.id, [])
        names = (level.escalate_to, level.retry_from, *(edge.to for _, edge in edges))
        pending += [positions[name] for name in names if name in positions]
        if not edges:
            pending.append(index + 1)
    for index, level in enumerate(levels):
        if index not in reached:
            fix = "Add an edge to it, or remove it. A level with edges follows only those."
            draft.report(("levels", index), f"the level '{level.id}' is unreachable", fix)


def _check_siblings(draft: Draft, source: str, exits: _Exits) -> None:
    levels, index = draft.scenario.levels, draft.positions
    targets = {index.get(edge.to, -1) for _, edge in exits[source]}
    branches = sorted(target for target in targets if target > index[source])
    for start, sibling in pairwise(branches):
        if not any(level.id in exits for level in levels[start:sibling]):
            last, following = levels[sibling - 1].id, levels[sibling].id
            message = (
                f"the branch from '{source}' to '{levels[start].id}' "
                f"runs on into its sibling '{following}'"
            )
            fix = f"Add an edge from '{last}': to end, or to '{following}' if that is meant."
            draft.report(("levels", sibling - 1), message, fix, "warning")


def _check_dead_edges(draft: Draft, edges: list[tuple[KeyPath, Edge]]) -> None:
    earlier: dict[str | None, int] = {}
    for loc, edge in edges:
        with suppress(InputError):  # bad syntax is reported with the other condition checks
            if reason := _dead_edge_reason(draft, edge, earlier):
                fix = "Reorder the edges, change its condition, or remove it."
                draft.report(loc, f"this edge can never be taken: {reason}", fix, "warning")
        if edge.max_visits is None and draft.is_intact(loc):
            earlier.setdefault(edge.when, draft.document.line(loc))


def _dead_edge_reason(draft: Draft, edge: Edge, earlier: dict[str | None, int]) -> str | None:
    when = edge.when
    if when and not evaluator.paths_read(when) and not evaluator.evaluate(when, {}):
        return "its condition is always false"
    if when in earlier:
        return f"the edge on line {earlier[when]} always wins"
    # A rejection skips the edges that do not test for it, unconditional ones included.
    can_reject = isinstance(draft.by_id[edge.source].level, GateLevel | SubJobLevel)
    if None in earlier and not (
        when and can_reject and evaluator.checks_rejection(when, edge.source)
    ):
        return f"the edge on line {earlier[None]} has no condition"
    return None
