"""Find placeholders and names in a capability's SQL, skipping its strings and comments."""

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
_IDENTIFIER = re.compile(
    rf"{_STRING}|{_COMMENT}|(?P<name>{_NAME})(?:(?={_GAP}\.{_GAP}(?P<member>{_NAME})))?", re.DOTALL
)


def placeholders(sql: str) -> list[str]:
    """Return the name of each `:name` or `%(name)s`, once, in order."""
    names = (match["python"] or match["colon"] for match in _PLACEHOLDER.finditer(sql))
    return list(dict.fromkeys(filter(None, names)))


def number_placeholders(sql: str) -> str:
    """Replace the placeholders with Postgres's `$1`, `$2` and so on, and `%%` with `%`."""
    names = placeholders(sql)

    def replace(match: re.Match[str]) -> str:
        name = match["python"] or match["colon"]
        return f"${names.index(name) + 1}" if name else match[0].replace("%%", "%")

    return _PLACEHOLDER.sub(replace, sql)


def identifiers(sql: str) -> list[str]:
    """Return the keywords and names, in order."""
    return [_unquote(match["name"]) for match in _IDENTIFIER.finditer(sql) if match["name"]]


def redirect_to_views(sql: str, relations: Container[tuple[str, str]]) -> str:
    """Replace `schema.name` with `pg_temp.name` for each (schema, name) in `relations`."""

    def replace(match: re.Match[str]) -> str:
        relation = match["member"] and (_unquote(match["name"]), _unquote(match["member"]))
        return "pg_temp" if relation and relation in relations else match[0]

    return _IDENTIFIER.sub(replace, sql)


def _unquote(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()
