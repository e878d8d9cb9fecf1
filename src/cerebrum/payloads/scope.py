"""The values that a template, condition or path can read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pydantic import Field

from cerebrum.payloads.base import Payload
from cerebrum.payloads.context import format_context
from cerebrum.payloads.knowledge import Passage
from cerebrum.payloads.state.levels import LevelRecord
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.payloads.workspace import Workspace
from cerebrum.spec.names import LEVEL_FIELDS, WORKSPACE_FIELDS
from cerebrum.spec.paths import parse_path
from cerebrum.spec.scenario import ContextUse
from cerebrum.spec.skipped import SkippedFields
from cerebrum.util.values import is_none

Path = Sequence[str | int]


def _level_fields(record: LevelRecord, load: Callable[[Value], Any]) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in LEVEL_FIELDS}
    fields["children"] = record.children and record.children.model_dump()
    present = {name: value for name, value in fields.items() if value is not None}
    if record.outcome.skipped:
        return SkippedFields(present)
    return present | ({"output": load(record.output)} if record.output else {})


def _narrow_record(record: LevelRecord, paths: Iterable[Path]) -> LevelRecord:
    reads_output = any(not path or path[0] == "output" for path in paths)
    return record if reads_output else record.model_copy(update={"output": None})


class ContextView(Payload):
    """The job's passages, and the settings that select one level's share of them."""

    passages: Value
    use: bool | ContextUse
    role: str | None

    def _text(self, load: Callable[[Value], Any]) -> str:
        return format_context(
            [Passage(**fields) for fields in load(self.passages)], self.use, self.role
        )


class WorkspaceView(Payload):
    workspace: Workspace
    fields: list[str] = list(WORKSPACE_FIELDS)

    def _narrow(self, paths: Sequence[Path]) -> WorkspaceView | None:
        fields = {str(name) for path in paths for name in path[1:2] or WORKSPACE_FIELDS}
        read = [name for name in WORKSPACE_FIELDS if name in fields]
        return WorkspaceView(workspace=self.workspace, fields=read) if read else None


class Scope(Payload):
    prompt: Value | None = None
    inputs: Value | None = None
    item: Value | None = None
    item_index: int | None = Field(None, exclude_if=is_none)
    files: Value | None = Field(None, exclude_if=is_none)
    session: str | None = Field(None, exclude_if=is_none)
    history: Value | None = Field(None, exclude_if=is_none)
    compute: str | None = Field(None, exclude_if=is_none)
    role: str | None = Field(None, exclude_if=is_none)
    expected: Value | None = Field(None, exclude_if=is_none)
    """Set only for an experiment's scorers."""
    feedback: str = ""
    context: ContextView | None = None
    workspace: WorkspaceView | None = None
    budget: dict[str, int | float] = {}
    last: LevelRecord | None = None
    levels: dict[str, LevelRecord] = {}

    def narrowed(self, reads: Iterable[Path]) -> Scope:
        """Return a copy with only what those paths read, to keep an activity's input small."""
        paths = list(reads)
        roots = {path[0] for path in paths}
        into_last = [path for path in paths if path[0] in LEVEL_FIELDS]
        into_levels: dict[str | int, list[Path]] = {}
        for path in paths:
            if path[0] == "levels":
                for level_id in path[1:2] or list(self.levels):
                    into_levels.setdefault(level_id, []).append(path[2:])
        return Scope(
            prompt=self.prompt if "prompt" in roots else None,
            inputs=self.inputs if "inputs" in roots else None,
            item=self.item if "item" in roots else None,
            item_index=self.item_index if "item_index" in roots else None,
            files=self.files if "files" in roots else None,
            session=self.session if "session" in roots else None,
            history=self.history if "history" in roots else None,
            compute=self.compute if "compute" in roots else None,
            role=self.role if "role" in roots else None,
            expected=self.expected if "expected" in roots else None,
            feedback=self.feedback,
            workspace=self.workspace
            and self.workspace._narrow([path for path in paths if path[0] == "workspace"]),
            budget=self.budget if "budget" in roots else {},
            last=_narrow_record(self.last, into_last) if self.last and into_last else None,
            levels={
                level_id: _narrow_record(record, into_levels[level_id])
                for level_id, record in self.levels.items()
                if level_id in into_levels
            },
        )

    def whole_output(self, paths: str | dict[str, str]) -> Value | None:
        """Return the output that a path names, as is: parsed again, it could gain a verdict."""
        match parse_path(paths) if isinstance(paths, str) else None:
            case ("output",) if self.last:
                return self.last.output
            case ("levels", str(level_id), "output") if level_id in self.levels:
                return self.levels[level_id].output
        return None

    def is_skipped(self, path: str) -> bool:
        """Whether the path leads into a level that was skipped."""
        match parse_path(path):
            case ("levels", str(level_id), *_) if level_id in self.levels:
                return self.levels[level_id].outcome.skipped
        return False

    def values(self) -> Iterator[Value]:
        outputs = (record.output for record in (self.last, *self.levels.values()) if record)
        passages = self.context.passages if self.context else None
        given = (self.prompt, self.inputs, self.item, self.files, self.history, self.expected)
        return filter(None, (*given, passages, *outputs))

    @property
    def is_small(self) -> bool:
        values = list(self.values())
        return not any(v.ref for v in values) and sum(v.size for v in values) <= INLINE_BYTES

    def names(self, load: Callable[[Value], Any] = lambda value: value.data) -> dict[str, Any]:
        named = {"prompt": self.prompt, "inputs": self.inputs, "item": self.item}
        return {
            **(_level_fields(self.last, load) if self.last else {}),
            **{name: load(value) for name, value in named.items() if value},
            **({"expected": load(self.expected)} if self.expected else {}),
            **({} if self.item_index is None else {"item_index": self.item_index}),
            **({"compute": self.compute} if self.compute else {}),
            **({"role": self.role} if self.role else {}),
            "files": load(self.files) if self.files else [],
            "session": self.session,
            "history": load(self.history) if self.history else [],
            "levels": {key: _level_fields(record, load) for key, record in self.levels.items()},
            "budget": self.budget,
            "feedback": self.feedback,
            "context": self.context._text(load) if self.context else "",
        }
