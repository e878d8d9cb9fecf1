"""Rendering sandboxed Jinja templates, and finding the paths that they read."""

import json
import re
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes

from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.templates import escaping, guard, syntax
from cerebrum.spec.templates.environment import SANDBOX, to_json
from cerebrum.util.text import clip, storable
from cerebrum.util.values import clean

_TAG_START = re.compile(r"\{[{%#]")
_TAG = re.compile(r"\{[{%](.*?)(?:[%}]\}|$)")
_HYPHENATED = re.compile(r"(?<![\w.])((?:\w++\.)++)([^\W\d]\w*+(?:-\w++)++)")
_RESULT = "result"


class TemplateError(InputError):
    """A template that cannot be read or rendered. `line` counts from 1 inside the template."""

    def __init__(self, code: str, message: str, line: int = 1) -> None:
        super().__init__(code, message)
        self.line = line


@dataclass(frozen=True)
class _Compiled:
    template: jinja2.Template
    reads: frozenset[KeyPath]
    returns_value: bool
    """Whether the template sets `_RESULT` instead of printing."""


def is_template(text: str) -> bool:
    return bool(_TAG_START.search(text))


def find_all(value: Any, loc: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yield each template in a JSON value, with its location."""
    if isinstance(value, str) and is_template(value):
        yield loc, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from find_all(inner, (*loc, key))


def render(source: str, names: Mapping[str, Any]) -> str:
    """Render a template to text."""
    with guard.render_budget():
        text: str = _run(source, names, keep_type=False)
    return text


def render_value(value: Any, names: Mapping[str, Any]) -> Any:
    """Render every string in a JSON value. A lone `{{ expr }}` keeps its type."""

    def walk(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: walk(member) for key, member in item.items()}
        if isinstance(item, list):
            return [walk(member) for member in item]
        return _run(item, names, keep_type=True) if isinstance(item, str) else item

    with guard.render_budget():
        return walk(value)


def render_escaped(value: Any, names: Mapping[str, Any], escape: escaping.Escape) -> Any:
    """Render a URL's path or an XML document, escaping each value that is put into it.

    XML that is one `{{ expr }}` is the whole document, and so is not escaped.
    """
    if not isinstance(value, str):
        return render_value(value, names)
    with guard.render_budget():
        return _run(value, names, keep_type=escape == "xml", escape=escape)


def paths_read(source: str) -> frozenset[KeyPath]:
    """Return the paths that the template may read. It needs those values, and nothing else."""
    return _compile(source, False, None).reads if is_template(source) else frozenset()


@lru_cache(maxsize=4096)
def _compile(source: str, keep_type: bool, escape: escaping.Escape | None) -> _Compiled:
    try:
        tree = syntax.parse(source)
        paths = syntax.paths_read(tree)
        lone = syntax.lone_expression(tree) if keep_type else None
        if lone:
            tree.body = [nodes.Assign(nodes.Name(_RESULT, "store"), lone, lineno=lone.lineno)]
        elif escape:
            escaping.escape_values(tree, escape)
        return _Compiled(SANDBOX.from_string(syntax.with_guards(tree)), paths, bool(lone))
    except jinja2.TemplateSyntaxError as error:
        problem, line = clip(str(error.message), 400), error.lineno
    except (RecursionError, MemoryError):
        problem, line = "it is nested too deeply", 1
    except (SyntaxError, ValueError, AssertionError) as error:  # from the Python that Jinja writes
        problem, line = clip(getattr(error, "msg", str(error)), 400), 1
    advice = _hyphen_advice(source, line)
    if not advice and re.match("unexpected|expected|Missing end of comment", problem):
        advice = " To keep `{{`, `{%` or `{#` as text, wrap it in `{% raw %}…{% endraw %}`."
    stop = "" if problem.endswith((".", "?")) else "."
    raise TemplateError(ErrorCode.TEMPLATE_ERROR, f"Bad template: {problem}{stop}{advice}", line)


def _run(
    source: str, names: Mapping[str, Any], *, keep_type: bool, escape: escaping.Escape | None = None
) -> Any:
    compiled = _compile(source, keep_type, escape) if is_template(source) else None
    try:
        if compiled is None:
            return storable(guard.join_output([source]))
        context = compiled.template.new_context(dict(names))
        text = guard.join_output(compiled.template.root_render_func(context))
        if not compiled.returns_value:
            return storable(escaping.finish_path(text) if escape == "url" else text)
        data = to_json(context.vars[_RESULT])
        guard.spend(len(data))
        return clean(json.loads(data))
    except Exception as error:
        line = _error_line(compiled.template, error) if compiled else 1
        raise _render_error(error, source, line) from None


def _error_line(template: jinja2.Template, error: Exception) -> int:
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__jinja_template__") is template
    ]
    return template.get_corresponding_lineno(lines[-1]) if lines else 1


def _render_error(error: Exception, source: str, line: int) -> TemplateError:
    where = f"Line {line} of the template" if "\n" in source.strip() else "The template"
    if isinstance(error, guard.RenderLimitError | RecursionError | MemoryError):
        is_limit = isinstance(error, guard.RenderLimitError)
        what = error if is_limit else "recurses or grows endlessly"
        return TemplateError(ErrorCode.LIMIT_EXCEEDED, f"{where} {what}; make it do less.", line)
    cause = storable(clip(str(error), 1000)).removesuffix(".")
    message = f"{where} failed: {cause}.{_hyphen_advice(source, line)}"
    return TemplateError(ErrorCode.TEMPLATE_ERROR, message, line)


def _hyphen_advice(source: str, line: int) -> str:
    text = "".join(source.split("\n")[line - 1 : line])
    if match := _HYPHENATED.search(" ".join(_TAG.findall(text))):
        return f' For a name with a hyphen, write `{match[1][:-1]}["{match[2]}"]`.'
    return ""
