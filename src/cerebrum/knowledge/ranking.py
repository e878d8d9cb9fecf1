"""Hybrid ranking, dense plus BM25, and the test of whether a hit is relevant at all."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cerebrum.knowledge.words import is_everyday, is_framing, words
from cerebrum.models.embedders import Similarity

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Postings = tuple[Ints, Floats]

POOL = 50
"""How many candidates each of the two methods puts forward."""

_K1, _B = 1.2, 0.75
# A model of unrelated text: a given word turns up once in this many.
_DISTINCTIVE_ONCE_IN, _EVERYDAY_ONCE_IN = 12_000, 1_000
# An everyday word's part in a query's subject, where a distinctive word's is 1.
_EVERYDAY_WEIGHT = 0.3
# A small hub says little about how common a word is.
_PRIOR_ENTRIES = 30
# How many unrelated entries may be expected to share as much with the query: on the words alone,
# and when the entry also has most of the query's subject or a moderate similarity.
_CHANCE, _CHANCE_WITH_SUPPORT = 0.02, 0.25
_MOST = 0.6
# A word in this share of the entries or more picks none of them out.
_WIDESPREAD = 0.05
# An entry that repeats a rare word is this many times less likely to have it in passing.
_REPEATED = 4
# An entry of fewer words than this mentions little in passing.
_SHORT = 40


@dataclass(frozen=True)
class Bag:
    """An entry's words, by their hashes, which hold only within one process."""

    terms: Ints
    counts: NDArray[np.uint16]

    @classmethod
    def of(cls, text: str) -> Bag:
        counted = Counter(map(hash, words(text)))
        return cls(np.fromiter(counted, np.int64), np.fromiter(counted.values(), np.uint16))


class Lexicon:
    """An inverted index of some entries, as sorted arrays."""

    def __init__(self, bags: Mapping[int, Bag]) -> None:
        self.ids = np.fromiter(bags, np.int64)
        every = [*bags.values(), Bag.of("")]
        terms = np.concatenate([bag.terms for bag in every])
        counts = np.concatenate([bag.counts for bag in every])
        rows = np.repeat(np.arange(len(every), dtype=np.int32), [len(bag.terms) for bag in every])
        order = np.argsort(terms)
        self._terms, self._rows, self._counts = terms[order], rows[order], counts[order]
        self.lengths = np.bincount(rows, counts, minlength=len(bags))

    def postings(self, term: int) -> tuple[NDArray[np.int32], NDArray[np.uint16]]:
        found = slice(self._terms.searchsorted(term), self._terms.searchsorted(term, "right"))
        return self._rows[found], self._counts[found]


@dataclass(frozen=True)
class _Overlap:
    """What each candidate shares with the query's subject: its words, less the framing ones."""

    part: Floats
    """How much of the subject it has, from 0 to 1."""
    rare: Bools
    """Whether it has a distinctive word that few entries have."""
    substantial: Bools
    """Whether it has a distinctive word, three everyday ones, or the whole subject."""
    by_chance: Floats
    """How many unrelated entries would share as much: more as the hub, query or entry grows."""


class Ranker:
    """Ranks the entries of several lexicons as one body of text."""

    def __init__(self, lexicons: Sequence[Lexicon]) -> None:
        self._lexicons = lexicons
        self._starts = np.cumsum([0, *(len(lexicon.ids) for lexicon in lexicons)])
        self._ids = np.concatenate([lexicon.ids for lexicon in lexicons])
        self._by_id = np.argsort(self._ids)
        self._lengths = np.concatenate([lexicon.lengths for lexicon in lexicons])
        mean_length = self._lengths.sum() / max(1, len(self._ids))
        self._damping = _K1 * (1 - _B + _B * self._lengths / max(1, mean_length))

    def rank(
        self, query: str, dense: Mapping[int, float], bar: Similarity | None = None
    ) -> list[tuple[int, float]]:
        """Ids and scores, best first. `dense` holds the nearest entries' similarities.

        With a `bar`, only the relevant entries are given.
        """
        postings = {word: self._postings(hash(word)) for word in dict.fromkeys(words(query))}
        lexical = self._bm25(list(postings.values()))
        matching = np.flatnonzero(lexical)
        matching = matching[np.argsort(-lexical[matching], kind="stable")[:POOL]]
        near = self._by_id[np.searchsorted(self._ids, list(dense), sorter=self._by_id)]
        rows = np.union1d(matching, near)
        if not len(rows):
            return []
        # An entry that Qdrant did not name is no nearer than the last one that it did.
        farthest = min(dense.values(), default=0.0)
        similar = np.array([dense.get(entry, farthest) for entry in self._ids[rows].tolist()])
        scores = _standardised(similar) + _standardised(lexical[rows])
        order = np.argsort(-scores, kind="stable")
        if bar:
            subject = {word: held for word, held in postings.items() if not is_framing(word)}
            order = order[self._relevant(rows, subject, similar if dense else None, bar)[order]]
        return list(zip(self._ids[rows[order]].tolist(), scores[order].tolist(), strict=True))

    def _postings(self, term: int) -> Postings:
        found = [lexicon.postings(term) for lexicon in self._lexicons]
        rows = [rows + start for (rows, _), start in zip(found, self._starts, strict=False)]
        return np.concatenate(rows), np.concatenate([counts for _, counts in found], dtype=float)

    def _bm25(self, postings: Sequence[Postings]) -> Floats:
        scores = np.zeros(len(self._ids))
        for rows, counts in postings:
            rarity = math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += rarity * counts * (_K1 + 1) / (counts + self._damping[rows])
        return scores

    def _relevant(
        self, rows: Ints, subject: Mapping[str, Postings], similar: Floats | None, bar: Similarity
    ) -> Bools:
        """A score says only that one entry beats another. This says whether each is any good.

        The more similar an entry is, the less its words have to show.
        """
        shared = self._overlap(rows, subject)
        most = shared.part > _MOST
        unlikely = shared.by_chance < np.where(most, _CHANCE_WITH_SUPPORT, _CHANCE)
        telling: Bools = (shared.substantial & unlikely) | (shared.rare & most)
        if similar is None:
            return telling
        suggestive = (shared.rare | (shared.part >= 0.5)) & (
            (shared.by_chance < _CHANCE_WITH_SUPPORT) | (self._lengths[rows] < _SHORT)
        )
        # With no floor, similarity only counts shared words again, and is no second opinion.
        moderate = bar.enough if bar.needed < 0 else (bar.needed + bar.enough) / 2
        return similar >= np.select([telling, suggestive], [bar.needed, moderate], bar.enough)

    def _overlap(self, rows: Ints, subject: Mapping[str, Postings]) -> _Overlap:
        """The arrays here have a line for each of the subject's words and a column for each row."""
        size = len(self._ids)
        mentions, spread = np.zeros((len(subject), len(rows))), np.zeros((len(subject), 1))
        for line, (holders, counts) in enumerate(subject.values()):
            mentions[line] = np.bincount(holders, counts, minlength=size)[rows]
            spread[line] = (len(holders) - 1) / (size + _PRIOR_ENTRIES)
        has = mentions > 0
        everyday = np.array([is_everyday(word) for word in subject], bool).reshape(-1, 1)
        rare = has & ~everyday & (spread < _WIDESPREAD)
        weights = np.where(everyday, _EVERYDAY_WEIGHT, 1)
        once_in = np.where(everyday, _EVERYDAY_ONCE_IN, _DISTINCTIVE_ONCE_IN)
        chances = np.maximum(self._lengths[rows] / once_in, spread).clip(max=1)
        log_chance = np.log(np.where(has, chances, 1)).sum(axis=0)
        for kind in (everyday[:, 0], ~everyday[:, 0]):
            ways = (math.comb(int(kind.sum()), count) for count in has[kind].sum(axis=0).tolist())
            log_chance += [math.log(count) for count in ways]
        repeated = (rare & (mentions > 1)).any(axis=0)
        count = has.sum(axis=0)
        return _Overlap(
            part=(has * weights).sum(axis=0) / max(weights.sum(), _EVERYDAY_WEIGHT),
            rare=np.any(rare, axis=0),
            substantial=(has & ~everyday).any(axis=0) | (count >= min(3, max(1, len(subject)))),
            by_chance=size * np.exp(log_chance.clip(max=0)) / np.where(repeated, _REPEATED, 1),
        )


def _standardised(scores: Floats) -> Floats:
    standard: Floats = (scores - scores.mean()) / max(float(scores.std()), 1e-9)
    return standard
