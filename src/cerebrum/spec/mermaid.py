"""A scenario as a Mermaid flowchart."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cerebrum.spec.outline import links
from cerebrum.spec.scenario import END, FAIL, Level, Scenario, walk

_BRACKETS = {"human_approval": ("{{", "}}"), "verify": ("[/", "/]"), "scenario": ("[[", "]]")}


def flowchart(scenario: Scenario) -> str:
    # Nodes are numbered, because a level's id may be a word that Mermaid reserves.
    names = [*(level.id for level in walk(scenario.levels)), END, FAIL]
    nodes = {name: f"n{number}" for number, name in enumerate(names)}
    lines = [line for level in scenario.levels for line in _node(level, nodes)]
    targets = {link.to for link in links(scenario)}
    lines += [f"{nodes[name]}([{_label(name)}])" for name in (END, FAIL) if name in targets]
    for source, target, text, on_failure in links(scenario):
        arrow = "-.->" if on_failure else "-->"
        label = f"|{_label(text)}|" if text else ""
        lines.append(f"{nodes[source]} {arrow}{label} {nodes[target]}")
    return "\n    ".join(["flowchart TD", *lines])


def _node(level: Level, nodes: dict[str, str]) -> Iterator[str]:
    text = level.id
    if level.kind == "aggregator":
        each = f", for each of {level.for_each}" if level.for_each else ""
        yield f"subgraph {nodes[level.id]}[{_label(f'{text} ({level.fan_in.aggregator}{each})')}]"
        yield from (f"    {line}" for child in level.fan_out for line in _node(child, nodes))
        yield "end"
        return
    if level.kind == "tool" or level.kind == "scenario":
        text += f" ({level.tool if level.kind == 'tool' else level.scenario})"
    opening, closing = _BRACKETS.get(level.kind, ("[", "]"))
    yield f"{nodes[level.id]}{opening}{_label(text)}{closing}"


def _label(text: str) -> str:
    """Quoted, with whatever Mermaid, HTML or Markdown could act on written as an entity."""
    escaped = re.sub(
        r"[^\w .,'=!()-]|(?<=direction) ",
        lambda found: f"#{ord(found[0])};",
        " ".join(text.split()),
    )
    return f'"{escaped}"'
