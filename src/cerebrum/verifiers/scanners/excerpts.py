"""Code excerpts with every possible secret masked.

No detector finds every secret, so only what cannot be one is kept: identifiers, structure and,
inside strings, a few common words. Comments are removed.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any, Literal

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Error, Name, String

from cerebrum.util.text import printable

_TokenKind = Literal["code", "data", "comment"]

MASK = "***"
_LINES_BEFORE = 3
_MAX_LINES = 6
_MAX_LINE_CHARS = 160
_MAX_SOURCE_CHARS = 1_000_000
# Only languages that quote their data. In YAML or a shell script, a bare word may be a secret.
_LEXERS = {
    **dict.fromkeys([".py", ".pyi"], "python"),
    **dict.fromkeys([".js", ".jsx"], "javascript"),
    **dict.fromkeys([".ts", ".tsx"], "typescript"),
    ".go": "go",
    ".java": "java",
    ".cs": "csharp",
    ".rs": "rust",
    ".kt": "kotlin",
    ".c": "c",
}
_COMMON_WORD = re.compile(
    "select|insert|into|update|delete|drop|create|table|from|where|and|or|not|like|in|set|values"
    "|order|group|by|limit|join|on|as|count|id|name|email|users|sh|bash|ls|cat|rm|cp|mv|tar|git"
    "|grep|find|ping|curl|echo|div|span|h1|h2|li|href|html|get|post|md5|sha1|none|utf|rb|wb"
    r"|[abcdfnprsw018]",
    re.I,
)
_CHUNK = re.compile(r"""[^\s"'`]+""")
_MASKS = re.compile(r"\*\*\*(?: +\*\*\*)+")
_WORD = re.compile(r"\w+")
_RANDOM_WORD = re.compile(r"\d{5}|\d[^\W\d]+\d|(?:[a-z]{1,2}[A-Z]+){4}|^(?=.*\d).{16}|[^_]{32}")


def masked_lines(name: str, source: str) -> list[str]:
    """Return the file's lines with all data masked, or [] if that cannot be done safely."""
    language = _LEXERS.get(PurePosixPath(name).suffix)
    if language is None or len(source) > _MAX_SOURCE_CHARS:
        return []
    pieces, quoted = [], False
    for kind, tokens in groupby(_tokens(language, source), key=lambda token: token[0]):
        text = "".join(part for _, part in tokens)
        if kind == "comment":
            pieces.append("\n" * text.count("\n"))
        elif kind == "data":
            pieces.append(_mask_data(text))
        else:
            pieces.append(_mask_code(text, quoted))
        quoted = text.endswith(("'", '"', "`"))
    return "".join(pieces).split("\n")


def excerpt(lines: list[str], first: int, last: int) -> str:
    """Format lines `first` to `last`, counted from 1, with a few lines of context before them."""
    start = max(first - _LINES_BEFORE, 1)
    numbered = list(enumerate(lines[start - 1 : last][:_MAX_LINES], start))
    return "\n".join(f"{n}: {_clip_line(line.strip())}" for n, line in numbered if line.strip())


def _clip_line(line: str) -> str:
    return printable(line[:_MAX_LINE_CHARS]) + ("…" if line[_MAX_LINE_CHARS:] else "")


def _tokens(language: str, source: str) -> Iterator[tuple[_TokenKind, str]]:
    token: Any  # The type stubs declare a token type as a tuple of strings.
    for _, token, text in get_lexer_by_name(language).get_tokens_unprocessed(f"{source}\n"):
        if token in Comment:
            yield "comment", text
        elif token in String.Affix or (token in String.Interpol and text in ("{", "${", "}")):
            yield "code", text
        elif token in String or token in Error or (token in Name and not text.isascii()):
            yield "data", text
        else:
            yield "code", text


def _mask_data(text: str) -> str:
    def mask(match: re.Match[str]) -> str:
        words = _WORD.findall(match[0])
        common = all(map(_COMMON_WORD.fullmatch, words)) and len(match[0]) <= (12 if words else 4)
        return match[0] if common else MASK

    return _MASKS.sub(MASK, _CHUNK.sub(mask, text))


def _mask_code(text: str, after_quote: bool) -> str:
    # A word straight after a closing quote means that the lexer has strings and code swapped,
    # which an apostrophe in JSX text can cause.
    if after_quote and re.match(r"[-$@#/]*\w", text):
        line, newline, rest = text.partition("\n")
        text = _mask_data(line) + newline + rest
    return _WORD.sub(lambda word: MASK if _RANDOM_WORD.search(word[0]) else word[0], text)
