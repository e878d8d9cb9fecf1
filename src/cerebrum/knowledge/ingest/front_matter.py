"""The YAML block at the top of a hub file, which can mark the file as standing guidance."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, get_args

from cerebrum.payloads.knowledge import Audience
from cerebrum.spec.problems import quoted, suggest
from cerebrum.spec.scenario import Role
from cerebrum.spec.yaml.reader import read_yaml

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_UNCLOSED = re.compile(r"\s*---[ \t]*\n[\w-]+:")
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off", "none")
_AUDIENCE_KEYS = ("scenarios", "roles")
_RESERVED = ("title", *_AUDIENCE_KEYS)


@dataclass(frozen=True)
class ParsedDocument:
    body: str
    title: str = ""
    audience: Audience | None = None
    warning: str | None = None


def split(text: str) -> ParsedDocument:
    """Split off the front matter. An invalid block stays in the body, so that no text is lost."""
    if not (block := _BLOCK.match(text)):
        return (
            _invalid(text, "it has no closing ---")
            if _UNCLOSED.match(text)
            else ParsedDocument(text)
        )
    body, document = text[block.end() :], read_yaml(block[1].encode(), "")
    if not re.search(r"^[\w\"' -]+:", block[1], re.MULTILINE):
        return ParsedDocument(text)  # plain text between two horizontal rules
    if document.problems or not isinstance(document.data, dict):
        why = document.problems[0].message if document.problems else "it is not 'key: value' lines"
        return _invalid(f"{block[1]}\n{body}", why)
    fields = {str(key).lower(): value for key, value in document.data.items()}
    title = fields["title"] if isinstance(fields.get("title"), str) else ""
    # Sentences, such as a description, are worth searching. A date or an author is not.
    sentences = (
        f"{key}: {value}\n\n"
        for key, value in document.data.items()
        if isinstance(value, str) and len(value.split()) > 2 and str(key).lower() not in _RESERVED
    )
    body = "".join(sentences) + body
    try:
        return ParsedDocument(body, title, _parse_audience(fields))
    except ValueError as error:
        return ParsedDocument(body, title, warning=f"It is not standing guidance: {error}")


def _invalid(text: str, why: str) -> ParsedDocument:
    return ParsedDocument(text, warning=f"Its front matter was read as text: {why.rstrip('.')}.")


def _parse_audience(fields: dict[str, Any]) -> Audience | None:
    standing = str(fields.get("standing")).lower()
    if standing in _NO:
        if "standing" not in fields and fields.keys() & set(_AUDIENCE_KEYS):
            raise ValueError("add `standing: true` beside its scenarios or roles.")
        return None
    if standing not in _YES:
        raise ValueError("`standing` must be true or false. List `scenarios` or `roles` beside it.")
    lists: dict[str, list[str]] = {}
    for key, value in fields.items():
        # Accept near misses such as `role`: ignoring one would widen the audience to everyone.
        for known_key in get_close_matches(key[:20], _AUDIENCE_KEYS, n=1, cutoff=0.85):
            names = value if isinstance(value, list) else str(value or "").split(",")
            lists[known_key] = [name for item in names if (name := str(item).strip())]
    for role in lists.get("roles", ()):
        if role not in get_args(Role):
            raise ValueError(f"{quoted(role)} is no role. {suggest(role, get_args(Role))}")
    return Audience(**lists)
