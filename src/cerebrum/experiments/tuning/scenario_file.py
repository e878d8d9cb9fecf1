"""Writing a level's new `model_constraint` into its scenario's file."""

import codecs
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import yaml

from cerebrum.errors import ErrorCode, InputError
from cerebrum.settings import bundled_dir
from cerebrum.spec.paths import KeyPath, lookup
from cerebrum.spec.yaml.editor import YamlEditor
from cerebrum.spec.yaml.reader import read_yaml

_KEY = "model_constraint"
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class EditableScenario:
    """A scenario's file as it was when tuning began. It raises at once if it cannot be written."""

    def __init__(self, path: Path, level_id: str) -> None:
        self.path, self._level_id = path.resolve(), level_id
        if self.path.is_relative_to(bundled_dir("scenarios").resolve()):
            self._refuse("it is a bundled scenario. Copy it to your own folder, and tune the copy.")
        if not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)):
            self._refuse("it or its folder is read-only.")
        self._content = self.path.read_bytes()

    def write(self, changes: Mapping[str, Any]) -> None:
        """Set those keys of the level's constraint. None removes one."""
        content = edited(self._content, self._level_id, changes)
        if content is None:
            self._refuse("its YAML cannot be changed safely. Make the change by hand.")
        temporary = self.path.with_name(f".{self.path.name}.{os.getpid()}.tmp")
        try:
            if self.path.read_bytes() != self._content:
                self._refuse("it has changed since tuning began. Make the change by hand.")
            temporary.write_bytes(content)
            shutil.copymode(self.path, temporary)
            temporary.replace(self.path)
        except OSError as error:
            self._refuse(f"{error.strerror}.")
        finally:
            temporary.unlink(missing_ok=True)

    def _refuse(self, why: str) -> NoReturn:
        raise InputError(ErrorCode.INVALID_INPUT, f"--write cannot change {self.path}: {why}")


def edited(content: bytes, level_id: str, changes: Mapping[str, Any]) -> bytes | None:
    """Return the new content, or None unless it reads back with that one change and no other."""
    wanted = _read(content)
    levels = dict(_levels(wanted["levels"], ("levels",)))
    level = next(each for each in levels.values() if each["id"] == level_id)
    merged = {**level.get(_KEY, {}), **changes}
    level[_KEY] = {key: value for key, value in merged.items() if value is not None}

    encoding = _ENCODINGS.get(content[:2], "utf-8")
    with suppress(LookupError, ValueError, TypeError, yaml.YAMLError):
        editor = YamlEditor(content.decode(encoding, "surrogateescape"))
        # A later level that merges this one with `<<` would change with it, so it gets its own.
        data = editor.data
        for path, each in levels.items():
            if lookup(data, path).get(_KEY, {}) != each.get(_KEY, {}):
                editor.set_mapping((*path, _KEY), each.setdefault(_KEY, {}))
                data = editor.data
        result = editor.text.encode(encoding, "surrogateescape")
        document = read_yaml(result, "")
        if document.data == wanted and not document.problems:
            return result
    return None


def _read(content: bytes) -> Any:
    """Return the file's data, in a copy in which aliases share nothing."""
    return json.loads(json.dumps(read_yaml(content, "").data))


def _levels(levels: list[Any], path: KeyPath) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    for index, level in enumerate(levels):
        yield (*path, index), level
        yield from _levels(level.get("fan_out", []), (*path, index, "fan_out"))
