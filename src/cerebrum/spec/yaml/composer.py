"""Composing the parser's events into JSON values with line numbers, within the size limits."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from cerebrum import limits
from cerebrum.spec.problems import Problem, quoted, suggest
from cerebrum.util.text import storable

QUOTE_IT = "Put the whole value in quotes."
TOO_DEEP = f"the nesting is deeper than the limit of {limits.MAX_NESTING}", "Flatten it."

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_OTHER_BASE = re.compile(r"0o[0-7]{1,200}|0x[0-9a-fA-F]{1,200}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)(?P<exponent>[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_NO_SPACE = re.compile(r"[\w-]+:[^ ]")
_CORE = "tag:yaml.org,2002:"
_TAGS = {_CORE + name for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_MAX_CHARS = 4 * limits.MAX_FILE_BYTES

# PyYAML treats these three as line ends, as YAML 1.1 did, so they are masked while it parses.
MASK_LINE_ENDS = str.maketrans("\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2")
_UNMASK = {mask: real for real, mask in MASK_LINE_ENDS.items()}


@dataclass(slots=True)
class YamlNode:
    value: Any
    line: int
    children: dict[str | int, tuple[int, YamlNode]] = field(default_factory=dict)
    """Each key or index, with its line."""
    text: str | None = None
    """A scalar as it was written."""
    style: str | None = None
    height: int = 0


class FatalYamlError(Exception):
    """A problem that stops the rest of the file from being read."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def core_scalar(text: str) -> Any:
    """Return an unquoted scalar's value under YAML 1.2's core schema."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if match := _FLOAT.fullmatch(text):
        number = float(text)
        # `max_tokens: 1e6` means a whole number.
        whole = match["exponent"] and number.is_integer() and abs(number) < 2**53
        return int(number) if whole else number
    return math.nan if _NOT_FINITE.fullmatch(text) else text


def _missing_space(key: YamlNode, value: YamlNode) -> YamlNode | None:
    """Find a `key: value` that lacks its space, as in `{a:b}`, or has a non-breaking one."""
    if value.text == "" and not (key.style or value.style) and _NO_SPACE.match(key.text or ""):
        return key
    below = value.line > key.line and not value.style
    return value if below and re.match(r"[\w-]+:\xa0", value.text or "") else None


class Composer:
    def __init__(
        self, file: str, events: Iterator[Any], max_nodes: int = limits.MAX_YAML_NODES
    ) -> None:
        self._max_nodes = max_nodes
        self.problems: list[Problem] = []
        self.text_lines: set[int] = set()
        """The lines that continue a scalar."""
        self._file = file
        self._events = events
        self._anchors: dict[str, tuple[YamlNode, int, int]] = {}
        self._nodes = self._chars = 0

    def compose(self) -> YamlNode:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        roots = (self._node(next(self._events), 0) for _ in starts)
        non_empty = (root for root in roots if root.value is not None)
        first, second = next(non_empty, YamlNode({}, 1)), next(non_empty, None)
        if second:
            self._report(second.line, "a second YAML document starts here", "Give it its own file.")
        return first

    def _report(self, line: int, message: str, fix: str) -> None:
        self.problems.append(Problem(self._file, line, message, fix))

    def _node(self, event: Any, depth: int) -> YamlNode:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line, depth)
        nodes, chars = self._nodes, self._chars
        is_scalar = isinstance(event, yaml.ScalarEvent)
        self._count(line, depth + (not is_scalar), 1, len(event.value) if is_scalar else 0)
        if event.tag and event.tag not in _TAGS:
            self._report(line, f"YAML reads {quoted(event.tag)} as a tag", QUOTE_IT)
        if is_scalar:
            node = self._scalar(event, line)
        else:
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = (self._list if is_list else self._mapping)(line, depth + 1)
            node.height = 1 + max((child.height for _, child in node.children.values()), default=0)
        if event.anchor:
            self._anchors[event.anchor] = node, self._nodes - nodes, self._chars - chars
        return node

    def _alias(self, anchor: str, line: int, depth: int) -> YamlNode:
        if anchor not in self._anchors:
            message = f"the alias {quoted('*' + anchor)} has no anchor that ends before it"
            fix = f"An anchor cannot contain itself. {suggest(anchor, self._anchors)}"
            raise FatalYamlError(Problem(self._file, line, message, fix))
        node, nodes, chars = self._anchors[anchor]
        self._count(line, depth + node.height, nodes, chars)
        return node

    def _count(self, line: int, depth: int, nodes: int, chars: int) -> None:
        self._nodes += nodes
        self._chars += chars
        if depth > limits.MAX_NESTING:
            raise FatalYamlError(Problem(self._file, line, *TOO_DEEP))
        if self._nodes > self._max_nodes or self._chars > _MAX_CHARS:
            message = (
                f"with its aliases expanded, the file passes the limit of "
                f"{self._max_nodes:,} values or {_MAX_CHARS:,} characters"
            )
            raise FatalYamlError(
                Problem(self._file, line, message, "Use fewer aliases, or split it.")
            )

    def _scalar(self, event: Any, line: int) -> YamlNode:
        text = storable(event.value).translate(_UNMASK)
        self.text_lines.update(range(line + 1, event.end_mark.line + 1))
        typed = event.tag != _CORE + "str" if event.tag else not event.style
        value = core_scalar(text) if typed else text
        if isinstance(value, float) and not math.isfinite(value):
            self._report(line, f"{quoted(text)} is not a finite number", "Write one, or quote it.")
            value = 1
        return YamlNode(value, line, text=text, style=event.style)

    def _members(self, depth: int) -> Iterator[tuple[int, YamlNode]]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event.start_mark.line + 1, self._node(event, depth)

    def _list(self, line: int, depth: int) -> YamlNode:
        members = list(self._members(depth))
        return YamlNode([node.value for _, node in members], line, dict(enumerate(members)))

    def _mapping(self, line: int, depth: int) -> YamlNode:
        own: dict[str | int, tuple[int, YamlNode]] = {}
        merged: dict[str | int, tuple[int, YamlNode]] = {}
        members = list(self._members(depth))
        for (at, key), (_, value) in zip(members[::2], members[1::2], strict=True):
            if key.text is None:
                self._report(at, "YAML reads an unquoted '{{' or '[' here as a key", QUOTE_IT)
                return YamlNode("", line)
            if key.text == "<<" and not key.style:
                self._merge(merged, value, at)
            elif word := _missing_space(key, value):
                message = f"YAML reads {quoted(word.text)} as one word"
                self._report(word.line, message, "Put a plain space after the colon.")
            elif key.text in own:
                message = f"the key {quoted(key.text)} is repeated"
                self._report(at, message, f"Keep this one or the one on line {own[key.text][0]}.")
            else:
                own[key.text] = at, value
        children = merged | own
        return YamlNode({key: node.value for key, (_, node) in children.items()}, line, children)

    def _merge(
        self, into: dict[str | int, tuple[int, YamlNode]], value: YamlNode, line: int
    ) -> None:
        listed = isinstance(value.value, list)
        for source in [node for _, node in value.children.values()] if listed else [value]:
            if not isinstance(source.value, dict):
                self._report(line, "'<<' merges only mappings", "Give it the alias of one.")
                continue
            for key, child in source.children.items():
                into.setdefault(key, child)
