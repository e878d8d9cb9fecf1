"""A scenario's shape: its levels, and the ways from one to the next."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel, TypeAdapter

from cerebrum.spec.bundle import Bundle
from cerebrum.spec.scenario import END, Scenario, walk


class Link(NamedTuple):
    source: str
    to: str
    label: str = ""
    on_failure: bool = False


class Node(BaseModel):
    id: str
    kind: str
    children: list[str] = []


class Outline(BaseModel):
    nodes: list[Node]
    links: list[Link]


_OUTLINES = TypeAdapter(dict[str, Outline])


def outline(scenario: Scenario) -> Outline:
    nodes = [
        Node(id=level.id, kind=level.kind, children=[child.id for child in walk([level])][1:])
        for level in scenario.levels
    ]
    return Outline(nodes=nodes, links=list(links(scenario)))


def outlines_json(bundle: Bundle) -> str:
    """What is kept with a job, so that it can be drawn as it ran after its files have changed."""
    found = {name: outline(loaded.scenario) for name, loaded in bundle.scenarios.items()}
    return _OUTLINES.dump_json(found).decode()


def links(scenario: Scenario) -> Iterator[Link]:
    following = [*(level.id for level in scenario.levels[1:]), END]
    for level, after in zip(scenario.levels, following, strict=True):
        edges = [edge for edge in scenario.edges if edge.source == level.id]
        for edge in edges:
            bound = f" (max_visits {edge.max_visits})" if edge.max_visits else ""
            yield Link(level.id, edge.to, f"{edge.when or ''}{bound}")
        if not edges:
            yield Link(level.id, after)
        for text, target in (("retry", level.retry_from), ("escalate", level.escalate_to)):
            if target:
                yield Link(level.id, target, text, on_failure=True)
