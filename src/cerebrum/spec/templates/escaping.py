"""Escaping each value that a template prints, so that it cannot change the URL or XML around it."""

import html
import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import quote, unquote

from jinja2 import TemplateSyntaxError, nodes
from jinja2.visitor import NodeTransformer

from cerebrum.spec.templates.environment import SANDBOX, to_text

Escape = Literal["url", "xml"]

# Marks where a value begins in a path. No escaped value can hold it.
_VALUE_MARK = "\ue000"
_OWN_FILTERS = {"url": {"urlencode"}, "xml": {"e", "escape", "forceescape", "safe"}}


def escape_values(tree: nodes.Template, escape: Escape) -> None:
    """Rewrite the tree in place, so that every `{{ expression }}` is escaped once."""
    _EscapeInserter(escape).visit(tree)


def finish_path(text: str) -> str:
    """Return a rendered path. Raise ValueError if a value would make it lead elsewhere.

    Escaping cannot protect `.` and `..`, because servers resolve `%2E%2E` too.
    """
    for marked in re.split("[?#]", text)[0].split("/"):
        segment = unquote(marked.replace(_VALUE_MARK, ""))
        if _VALUE_MARK in marked and segment in ("", ".", ".."):
            what = f"`{segment}`" if segment else "empty"
            raise ValueError(f"a value in the path is {what}, which would lead to another address")
    return text.replace(_VALUE_MARK, "")


class _EscapeInserter(NodeTransformer):
    def __init__(self, escape: Escape) -> None:
        self._escape = escape

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        node.nodes = [self._escaped(part) for part in node.nodes]
        return node

    def _escaped(self, part: nodes.Expr) -> nodes.Expr:
        if isinstance(part, nodes.TemplateData):
            return part
        is_escaped = nodes.Const(not _OWN_FILTERS[self._escape].isdisjoint(_filters_of(part)))
        name = f"${self._escape}"
        return nodes.Filter(part, name, [is_escaped], [], None, None, lineno=part.lineno)

    def _keep(self, node: nodes.Node) -> nodes.Node:
        """Its text becomes a value, which is escaped when it is printed."""
        return node

    visit_AssignBlock = visit_Macro = _keep

    def visit_CallBlock(self, node: nodes.CallBlock) -> nodes.Node:
        raise TemplateSyntaxError("`{% call %}` is not available here", node.lineno)


def _filters_of(node: nodes.Node | None) -> Iterator[str]:
    while isinstance(node, nodes.Filter):
        yield node.name
        node = node.node


def _text(value: Any) -> str:
    return "" if value is None else to_text(value)


def _for_url(value: Any, is_escaped: bool) -> str:
    # `urlencode` leaves slashes as they are.
    return _VALUE_MARK + quote(_text(value), safe="%&=+" if is_escaped else "", errors="replace")


def _for_xml(value: Any, is_escaped: bool) -> str:
    return _text(value) if is_escaped else html.escape(_text(value))


SANDBOX.filters.update({"$url": _for_url, "$xml": _for_xml})
