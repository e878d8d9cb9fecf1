"""The words of a request that carry its subject, as stems."""

import re
from collections.abc import Iterable

from cerebrum.knowledge.tokenizer import is_common, is_framing, tokenize


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


FREQUENCIES = word_set("hourly daily nightly weekly monthly quarterly yearly annual")
# Words that a request for anything may have, beside those that knowledge search ignores.
_FILLER = frozenset(
    tokenize(
        """already anymore away back currently current ever exist far lately please pls recent
        recently latest newest right still stuff yet immediately asap good whole full entire
        available overview rundown details put got went came gone anyway got us ones u id named
        called number total overall altogether able much moment present ahead whats
        place point stand moment real bit lol btw ya guys longer needed cheers ready rest
        wonder wondering curious interested understand sitting lying going gotten pick choose
        labelled labeled tagged titled sort kinds left happy fine guess possibly maybe
        perhaps exact precise actual basically mind whatever thumbs"""
    )
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")


def name_words(name: str) -> list[str]:
    """Return the words of a name such as `job_id` or `listTicketComments`."""
    return [word.lower() for word in _WORD_BREAK.split(name) if word]


def stems(words: Iterable[str]) -> set[str]:
    return set(tokenize(" ".join(words)))


def is_typo_of(word: str, right: str) -> bool:
    """Whether it swaps two letters or drops one. Other slips too often make a real word."""
    swaps = (right[:n] + right[n + 1] + right[n] + right[n + 2 :] for n in range(1, len(right) - 1))
    drops = (right[:n] + right[n + 1 :] for n in range(1, len(right) - 1) if len(right) > 5)
    is_near = len(word) > 3 and word[0] == right[0] and (word in swaps or word in drops)
    return is_near and not all(map(is_common, subject_stems(word)))


def subject_stems(word: str) -> set[str]:
    return {s for s in tokenize(word) if len(s) > 1 and not (is_framing(s) or s in _FILLER)}
