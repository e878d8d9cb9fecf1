"""Checks on templates, in the scenario and in its prompt files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from cerebrum.spec import templates
from cerebrum.spec.draft import Draft
from cerebrum.spec.library import PromptFile
from cerebrum.spec.problems import Problem, Severity
from cerebrum.spec.shapes import Scope, Shape, Unresolved

_TEMPLATED = ("prompt", "system", "role", "compute", "args", "inputs")
_METHODS = frozenset((*dir(dict), *dir(str), *dir(list)))
_MOST_FAULTS = 50  # of each severity, in one template


def check_templates(draft: Draft, scope: Scope, prompts: Mapping[str, PromptFile]) -> None:
    seen: set[tuple[str, bool]] = set()
    for placed in draft.levels:
        visible = scope.template(placed.has_item)
        for key in _TEMPLATED:
            value = getattr(placed.level, key, None)
            for place, text in templates.find_all(value, (*placed.place, key)):
                for line, message, fix, severity in _faults(text, scope, visible):
                    draft.report(place, message, fix, severity, within=line)
        file = prompts.get(getattr(placed.level, "prompt_ref", None) or "")
        if file and (file.path, placed.has_item) not in seen:
            seen.add((file.path, placed.has_item))
            draft.problems += [Problem(file.path, *f) for f in _faults(file.text, scope, visible)]


def _faults(text: str, scope: Scope, visible: Shape) -> Iterator[tuple[int, str, str, Severity]]:
    try:
        paths = templates.reads(text)
    except templates.TemplateError as error:
        yield error.line, error.message, "", "error"
        return
    counts: Counter[Severity] = Counter()
    for path in sorted(paths, key=str):
        try:
            scope.resolve(visible, path)
        except Unresolved as error:
            step = path[error.depth]
            if error.depth and step in _METHODS:
                continue
            # A template can guard a field of the user's own data, as with `default`.
            own_data = path[0] == "inputs" or error.depth > 2
            severity: Severity = "warning" if own_data else "error"
            counts[severity] += 1
            if counts[severity] <= _MOST_FAULTS:
                fix = _hyphen_fix(str(step), text) or error.fix
                yield _line_of(str(step), text), error.message, fix, severity


def _hyphen_fix(name: str, text: str) -> str | None:
    """Jinja reads `levels.my-level` as a subtraction."""
    found = re.search(rf"\blevels\.({re.escape(name)}(?:-\w+)+)", text)
    return f'Write levels["{found[1]}"].' if found else None


def _line_of(name: str, text: str) -> int:
    found = re.search(rf"\{{[{{%][^{{}}]*?(?<!\w){re.escape(name)}(?!\w)", text)
    return text.count("\n", 0, found.end()) + 1 if found else 1
