"""Checks on templates, in the scenario and in its prompt files."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from cerebrum.spec import assertions
from cerebrum.spec.library import PromptFile
from cerebrum.spec.problems import Problem, Severity
from cerebrum.spec.scenario import TEMPLATED_KEYS
from cerebrum.spec.templates import renderer
from cerebrum.spec.validation.draft import Draft, LocatedLevel
from cerebrum.spec.validation.shapes import NameScope, Shape, UnresolvedPath, record

_METHODS = frozenset((*dir(dict), *dir(str), *dir(list)))
_MAX_PROBLEMS = 50  # of each severity, in one template


def check_templates(draft: Draft, scope: NameScope, prompts: Mapping[str, PromptFile]) -> None:
    seen: set[tuple[str, str | None]] = set()
    for located in draft.levels:
        own = scope.at(located)
        visible = scope.template(located.has_item, has_role=located.level.kind == "llm")
        for key in TEMPLATED_KEYS:
            value = getattr(located.level, key, None)
            for loc, text in renderer.find_all(value, (*located.loc, key)):
                for line, message, fix, severity in _problems(text, own, visible):
                    draft.report(loc, message, fix, severity, within=line)
        file = prompts.get(getattr(located.level, "prompt_ref", None) or "")
        # Top-level levels all read the same names, but each child has its own dependencies.
        reader = located.level.id if located.parents else None
        if file and (file.path, reader) not in seen:
            seen.add((file.path, reader))
            draft.problems += [Problem(file.path, *p) for p in _problems(file.text, own, visible)]


def check_assertions(draft: Draft) -> None:
    """Check the names that the built-in `assert` verifier reads."""
    scope = NameScope(draft)
    for located in draft.levels:
        if any(use.name == assertions.ASSERT for use in located.level.verifiers):
            _check_assertions(draft, scope.at(located), located)


def _check_assertions(draft: Draft, scope: NameScope, located: LocatedLevel) -> None:
    level, visible = located.level, scope.template(located.has_item)
    if level.kind != "verify":
        visible = record({**visible.fields, "output": scope.after(level.id).fields["output"]})
    for index, use in enumerate(level.verifiers):
        if use.name != assertions.ASSERT:
            continue
        for key, text in assertions.templates(use.params).items():
            loc = (*located.loc, "verifiers", index, "params", key)
            with suppress(renderer.TemplateError):  # The verifier's own check reports it.
                renderer.paths_read(text)
                for line, message, fix, severity in _problems(text, scope, visible):
                    draft.report(loc, message, fix, severity, within=line)


def _problems(
    text: str, scope: NameScope, visible: Shape
) -> Iterator[tuple[int, str, str, Severity]]:
    try:
        paths = renderer.paths_read(text)
    except renderer.TemplateError as error:
        yield error.line, error.message, "", "error"
        return
    counts: Counter[Severity] = Counter()
    for path in sorted(paths, key=str):
        try:
            scope.resolve(visible, path)
        except UnresolvedPath as error:
            step = path[error.depth]
            if error.depth and step in _METHODS:
                continue
            # A template can guard a field of the user's own data, as with `default`.
            is_user_data = path[0] in ("inputs", "output") or error.depth > 2
            severity: Severity = "warning" if is_user_data else "error"
            counts[severity] += 1
            if counts[severity] <= _MAX_PROBLEMS:
                fix = _hyphen_fix(str(step), text) or error.fix
                yield _line_of(str(step), text), error.message, fix, severity


def _hyphen_fix(name: str, text: str) -> str | None:
    """Return the fix for `levels.my-level`, which Jinja reads as a subtraction."""
    match = re.search(rf"\blevels\.({re.escape(name)}(?:-\w+)+)", text)
    return f'Write levels["{match[1]}"].' if match else None


def _line_of(name: str, text: str) -> int:
    match = re.search(rf"\{{[{{%][^{{}}]*?(?<!\w){re.escape(name)}(?!\w)", text)
    return text.count("\n", 0, match.end()) + 1 if match else 1
