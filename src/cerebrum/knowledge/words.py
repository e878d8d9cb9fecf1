"""Text as the words that BM25 and the hash embedder count."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped]

_ACCENTS = re.compile("[\u0300-\u036f]")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_FILLER_TEXT = """
    a about after again all also am an and any are as at be because been before being between both
    but by can could d did do does doing don down during each few for from had has have having he
    her here hers him his how i if in into is it its just ll m many may me might more most much
    must my no nor not of off on once only or other our ours out over own please re s same shall
    she should so some such t than that the their theirs them then there these they this those
    through to too under until up us ve very was we were what when where which while who whom
    whose why will with would you your yours
"""
_FILLER = frozenset(_FILLER_TEXT.split())
_stem = lru_cache(maxsize=100_000)(SnowballStemmer("english").stem_word)


def words(text: str) -> list[str]:
    """Stems without case or accents. Scripts with no spaces give pairs of characters."""
    found: list[str] = []
    for run, word in _WORD.findall(
        _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    ):
        if run:
            found += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
        elif word not in _FILLER:
            found.append(_stem(word))
    return found
