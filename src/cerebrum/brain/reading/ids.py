"""Ids in a request. An embedder reads meaning into them, so they are masked for it."""

import re

# Letters with a digit, an underscore or a slash, unless they make an ordinal, a time or a quantity.
ID = (
    r"(?<![\w.@/-])(?!and/or|\d+(?:st|nd|rd|th|am|pm|s|k|h|m)\b|\d+-[a-z]+\b(?!-))"
    r"(?=[\w./-]*[a-z])(?=[\w./-]*(?:[\d_]|/\w))\w(?:[\w./-]*\w)?(?![\w@])"
)
EMAIL = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_ID, _EMAIL = re.compile(ID, re.IGNORECASE | re.ASCII), re.compile(EMAIL)
_LONG_PATH = re.compile(r"(?<!\S)~?(?:/[\w.-]+){3,}")  # Its words would outweigh the request's.


def mask_ids(text: str) -> str:
    """Return the text as it is embedded, with one stand-in for every id, and one for addresses."""
    return _EMAIL.sub("someone", _ID.sub("X", _LONG_PATH.sub("X", text)))
