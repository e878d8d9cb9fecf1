"""Reading and rewriting a capability's SQL, outside its strings and comments."""

from __future__ import annotations

import re
from collections.abc import Container

_COMMENT = r"--[^\n]*+|(?>/\*.*?\*/)"
_STRING = r"""\b[eE]'(?:[^'\\]|''|\\.)*'|'(?:[^']|'')*'|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$"""
_NAME = r'(?>"(?:[^"]|"")*"|\w[\w$]*)'
_GAP = rf"(?:\s|{_COMMENT})*+"
_PLACEHOLDER = re.compile(
    rf"""{_STRING}|{_COMMENT}|"[^"]*"|::|%%?(?!\()"""
    r"|%\((?P<python>\w+)\)s|(?<![\w\]]):(?P<colon>[A-Za-z_]\w*)",
    re.DOTALL,
)
_QUALIFIER = re.compile(
    rf"{_STRING}|{_COMMENT}|(?P<schema>{_NAME})(?:(?={_GAP}\.{_GAP}(?P<table>{_NAME})))?", re.DOTALL
)


def placeholders(sql: str) -> list[str]:
    names = (found["python"] or found["colon"] for found in _PLACEHOLDER.finditer(sql))
    return [name for name in names if name]


def for_psycopg(sql: str) -> str:
    def rewritten(found: re.Match[str]) -> str:
        name = found["python"] or found["colon"]
        return f"%({name})s" if name else re.sub("%%?", "%%", found[0])

    return _PLACEHOLDER.sub(rewritten, sql)


def through_views(sql: str, tables: Container[tuple[str, str]]) -> str:
    """Where one of `tables` is named with its schema, name the temporary view of it instead."""

    def rewritten(found: re.Match[str]) -> str:
        named = found["table"] and (_folded(found["schema"]), _folded(found["table"]))
        return "pg_temp" if named and named in tables else found[0]

    return _QUALIFIER.sub(rewritten, sql)


def _folded(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()
