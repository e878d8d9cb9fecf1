"""Changing one mapping in a YAML text, and leaving its comments and layout as they are."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from cerebrum.spec.paths import KeyPath, lookup
from cerebrum.spec.yaml.reader import read_yaml

# Only positions are needed, so what PyYAML could refuse is replaced, character for character.
_UNREADABLE = re.compile(r"(?!\A\ufeff)[^\x00-\x7f]")
_BLANK_START = re.compile(r"^[ \t]+(?=#|\r?$)", re.MULTILINE)
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass
class _Span:
    """A node, and where it is in the text."""

    event: Any
    end: int
    members: list[_Span] = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn."""

    @property
    def start(self) -> int:
        return int(self.event.start_mark.index)

    @property
    def is_block(self) -> bool:
        return isinstance(self.event, yaml.CollectionStartEvent) and not self.event.flow_style

    @property
    def is_alias(self) -> bool:
        return isinstance(self.event, yaml.AliasEvent)

    @property
    def entries(self) -> dict[str, tuple[_Span, _Span]]:
        if not isinstance(self.event, yaml.MappingStartEvent):
            return {}
        pairs = zip(self.members[::2], self.members[1::2], strict=True)
        return {getattr(key.event, "value", ""): (key, value) for key, value in pairs}

    def walk(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, _Span]]:
        yield path, self
        values = {key: value for key, (_, value) in self.entries.items()}
        for step, value in values.items() or enumerate(self.members):
            yield from value.walk((*path, step))


class YamlEditor:
    """Each change reads the text again. Raises LookupError for a path that is behind an alias."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = match[0] if (match := _LINE_END.search(text)) else "\n"

    @property
    def data(self) -> Any:
        return read_yaml(self.text.encode(errors="surrogateescape"), "").data

    def set_mapping(self, path: KeyPath, wanted: Mapping[str, Any]) -> None:
        """Make the mapping at `path` equal `wanted`. Aliases of it keep the old value."""
        spans, old = self._spans(), lookup(self.data, path)
        if path in spans:
            self._move_anchors_to_aliases(path)
        entries = spans[path].entries if path in spans else {}
        if not (wanted and entries) or "<<" in entries:  # A merged key cannot be removed.
            self._set(path, wanted)
        else:
            for key in (key for key in wanted if old.get(key) != wanted[key]):
                self._set((*path, key), wanted[key])
            for key in (key for key in old if key not in wanted):
                self._remove((*path, key))

    def _spans(self) -> dict[KeyPath, _Span]:
        text = _BLANK_START.sub(lambda blank: " " * len(blank[0]), _UNREADABLE.sub("x", self.text))
        events = yaml.parse(text, yaml.BaseLoader)
        roots = (_read_span(event, events) for event in events if isinstance(event, yaml.NodeEvent))
        return dict(next(root for root in roots if root.members).walk())

    def _move_anchors_to_aliases(self, path: KeyPath) -> None:
        """Move each anchor under `path` to its first alias, along with its value."""
        for inner, _ in list(self._spans()[path].walk(path)):
            spans = self._spans()
            if (span := spans[inner]).is_alias or not (name := span.event.anchor):
                continue
            later = (s for s in spans.values() if s.start > span.start and s.event.anchor == name)
            if (alias := next(later, None)) and alias.is_alias:
                self._splice(alias.start, alias.end, f"&{name} {_flow(lookup(self.data, inner))}")
                start = self.text.index(f"&{name}", span.start)
                self._splice(start - (self.text[start - 1] == " "), start + len(name) + 1, "")

    def _set(self, path: KeyPath, value: Any) -> None:
        parent, name = self._spans()[path[:-1]], str(path[-1])
        if name not in parent.entries:
            self._add(parent, f"{name}: {_flow(value)}")
            return
        key, old = parent.entries[name]
        if old.is_block and isinstance(value, list) and value:
            dash = self.text.rindex("-", 0, old.members[0].start)
            between = self._newline + " " * (dash - self._line_start(dash))
            self._replace(key, old, dash, between.join(f"- {_flow(item)}" for item in value))
        elif old.is_block:
            self._replace(key, old, key.end, f": {_flow(value)}")
        else:
            self._replace(key, old, old.start, _flow(value))

    def _replace(self, key: _Span, old: _Span, start: int, new: str) -> None:
        comments = self._comment_lines(key, old, start, old.end)
        self._splice(start, old.end, new)
        self._splice(line := self._line_start(key.start), line, comments)

    def _add(self, parent: _Span, entry: str) -> None:
        if not parent.members:
            self._splice(parent.end - 1, parent.end - 1, entry)
            return
        key, value = parent.entries.get("id") or parent.members[-2:]
        if parent.is_block:
            end = self._line_end(value.end)
            indent = " " * key.event.start_mark.column
            self._splice(end, end, f"{self._newline_at(end)}{indent}{entry}")
        else:
            self._splice(value.end, value.end, f", {entry}")

    def _remove(self, path: KeyPath) -> None:
        """Remove an entry, which is not its mapping's only one."""
        parent = self._spans()[path[:-1]]
        key, value = parent.entries[str(path[-1])]
        if parent.is_block:
            start, end = self._line_start(key.start), self._line_end(value.end)
            comments = self._comment_lines(key, value, start, end)
            self._splice(start, end + len(self._newline_at(end)), comments)
            return
        at = parent.members.index(key)
        is_last = value is parent.members[-1]
        start = parent.members[at - 1].end if is_last else key.start
        end = value.end if is_last else parent.members[at + 2].start
        comments = self._comment_lines(key, value, start, end)
        self._splice(start, end, "")
        self._splice(line := self._line_start(start), line, comments)

    def _comment_lines(self, key: _Span, value: _Span, start: int, end: int) -> str:
        """Return the comments in text that will be removed, as lines to put above its key."""
        text = self.text
        for _, span in value.walk():
            if isinstance(span.event, yaml.ScalarEvent):
                text = text[: span.start] + "x" * (span.end - span.start) + text[span.end :]
        indent = " " * key.event.start_mark.column
        return "".join(indent + line + self._newline for line in _COMMENT.findall(text, start, end))

    def _line_start(self, index: int) -> int:
        return max(self.text.rfind(end, 0, index) for end in "\r\n") + 1

    def _line_end(self, index: int) -> int:
        return match.start() if (match := _LINE_END.search(self.text, index)) else len(self.text)

    def _newline_at(self, index: int) -> str:
        """Return that line's own ending, since a file may mix them."""
        return match[0] if (match := _LINE_END.match(self.text, index)) else self._newline

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]


def _read_span(event: Any, events: Iterator[Any]) -> _Span:
    span = _Span(event, event.end_mark.index)
    if isinstance(event, yaml.CollectionStartEvent):
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            span.members.append(_read_span(inner, events))
        # A block's own end lies after the comments that follow it.
        span.end = span.members[-1].end if span.is_block else inner.end_mark.index  # type: ignore[union-attr]
    return span


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
