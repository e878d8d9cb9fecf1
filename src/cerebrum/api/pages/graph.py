"""A scenario laid out for drawing: levels in a column, with jumps in lanes at its sides."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, pairwise

from cerebrum.api.pages.story import Story
from cerebrum.payloads.job import UNFINISHED, Status
from cerebrum.spec.outline import Link, Node, Outline
from cerebrum.spec.scenario import END, FAIL

WIDTH = 172
_HEIGHT, _CHILD, _GAP, _LANE, _BEND = 46, 22, 26, 13, 7
_CHILDREN_SHOWN = 8
_URGENCY = ("waiting", "running", "failed", "rejected", "stopped", "passed")


@dataclass(frozen=True)
class Box:
    node: Node
    y: int
    height: int
    state: str
    attempts: int
    children: list[tuple[str, str]]
    """Each one's name and state."""


@dataclass(frozen=True)
class Arrow:
    link: Link
    path: str
    taken: bool


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    arrows: list[Arrow]
    left: int
    width: int
    height: int


def graph_of(outline: Outline | None, story: Story, status: Status) -> Graph | None:
    """With no outline, only the levels that ran are drawn."""
    outline = outline or _as_run(story)
    if not outline.nodes:
        return None
    names = {END, FAIL, *(node.id for node in outline.nodes)}
    steps = [step for step in (*story.steps, *[END] * (status == "succeeded")) if step in names]
    taken = dict.fromkeys(pairwise(step for step, _ in groupby(steps)))
    links = _links(outline, taken)
    targets = {link.to for link in links}
    ends = [Node(id=name, kind="ending") for name in (END, FAIL) if name in targets]
    boxes, y = {}, 2
    for node in (*outline.nodes, *ends):
        box = boxes[node.id] = _box(node, y, story, status, reached=node.id in steps)
        y += box.height + _GAP
    lanes: dict[int, list[range]] = {}
    arrows = [Arrow(link, _path(link, boxes, lanes), link[:2] in taken) for link in links]
    arrows.sort(key=lambda arrow: arrow.taken)  # The path taken is drawn on top.
    side = (max(map(abs, lanes), default=0) + 1) * _LANE
    return Graph(list(boxes.values()), arrows, -side, WIDTH + 2 * side, y - _GAP + 2)


def _as_run(story: Story) -> Outline:
    kinds = {card.level_id: card.last.started.kind for card in story.cards.values()}
    return Outline(nodes=[Node(id=name, kind=kind) for name, kind in kinds.items()], links=[])


def _links(outline: Outline, taken: dict[tuple[str, str], None]) -> list[Link]:
    """One for each pair of levels. A retry may take a way that the scenario does not spell out."""
    links: dict[tuple[str, str], Link] = {}
    for link in outline.links:
        first = links.setdefault((link.source, link.to), link)
        if first is not link:
            label = f"{first.label or 'always'}; {link.label or 'otherwise'}"
            links[link.source, link.to] = first._replace(label=label)
    for source, to in taken:
        links.setdefault((source, to), Link(source, to, on_failure=bool(outline.links)))
    return sorted(links.values(), key=lambda link: link.on_failure)


def _box(node: Node, y: int, story: Story, status: Status, *, reached: bool) -> Box:
    def state(level_id: str) -> str:
        ended = status not in UNFINISHED
        states = (card.state(ended) for card in story.cards.values() if card.level_id == level_id)
        return min(states, key=_URGENCY.index, default="not_run")

    if node.kind == "ending":
        ending = "passed" if node.id == END else "failed"
        return Box(node, y, _HEIGHT - 16, ending if reached else "not_run", 0, [])
    children = [(child, state(child)) for child in node.children[:_CHILDREN_SHOWN]]
    if more := len(node.children) - len(children):
        children.append((f"and {more} more", "not_run"))
    card = story.cards.get((node.id, None))
    height = _HEIGHT + _CHILD * len(children)
    return Box(node, y, height, state(node.id), len(card.attempts) if card else 0, children)


def _path(link: Link, boxes: dict[str, Box], lanes: dict[int, list[range]]) -> str:
    """Forward jumps go down the right side, and backward ones up the left."""
    source, to = boxes[link.source], boxes[link.to]
    if to.y == source.y + source.height + _GAP:
        return f"M{WIDTH // 2} {source.y + source.height}V{to.y - 1}"
    way = 1 if to.y > source.y else -1
    start, end = source.y + 32, to.y + 15
    span = range(min(start, end), max(start, end) + 1)
    lane = way
    while any(span.start < used.stop and used.start < span.stop for used in lanes.get(lane, ())):
        lane += way
    lanes.setdefault(lane, []).append(span)
    edge, bend = WIDTH if way > 0 else 0, way * _BEND
    x = edge + lane * _LANE + bend
    return (
        f"M{edge} {start}H{x - bend}q{bend} 0 {bend} {bend}"
        f"V{end - bend}q0 {bend} {-bend} {bend}H{edge + way}"
    )
