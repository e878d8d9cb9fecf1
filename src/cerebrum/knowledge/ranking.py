"""Hybrid ranking, dense plus BM25, and the test of whether a hit is relevant at all."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cerebrum.knowledge.words import words
from cerebrum.models.embedders import Similarity

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

POOL = 50
"""How many candidates each of the two methods puts forward."""

_K1, _B = 1.2, 0.75
# A model of unrelated text: any given word turns up once in this many.
_WORDS_PER_CHANCE = 4_000
# A small hub says little about how common a word is.
_PRIOR_ENTRIES = 30
# How many unrelated entries may be expected to share as much with the query: for an entry that
# has less than half of the query's words, and for one that has half or more.
_CHANCE, _CHANCE_WITH_HALF = 0.02, 0.25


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
        postings = [self._postings(term) for term in Bag.of(query).terms]
        lexical = self._bm25(postings)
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
            telling = self._too_much_for_chance(rows, postings)
            possible = similar >= bar.needed if dense else True
            order = order[((similar >= bar.enough) | (telling & possible))[order]]
        return list(zip(self._ids[rows[order]].tolist(), scores[order].tolist(), strict=True))

    def _postings(self, term: int) -> tuple[Ints, Floats]:
        found = [lexicon.postings(term) for lexicon in self._lexicons]
        rows = [rows + start for (rows, _), start in zip(found, self._starts, strict=False)]
        return np.concatenate(rows), np.concatenate([counts for _, counts in found], dtype=float)

    def _bm25(self, postings: Sequence[tuple[Ints, Floats]]) -> Floats:
        scores = np.zeros(len(self._ids))
        for rows, counts in postings:
            rarity = math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += rarity * counts * (_K1 + 1) / (counts + self._damping[rows])
        return scores

    def _too_much_for_chance(
        self, rows: Ints, postings: Sequence[tuple[Ints, Floats]]
    ) -> NDArray[np.bool_]:
        """Whether each entry shares more words with the query than any unrelated one would.

        A score says only that one entry beats another. This asks how many entries would match
        as well by chance, so the bar rises with the size of the hub, the query and the entry.
        """
        size, asked = len(self._ids), len(postings)
        by_length = np.clip(self._lengths[rows], 1, _WORDS_PER_CHANCE) / _WORDS_PER_CHANCE
        shared, mentions, log_chance = np.zeros((3, len(rows)))
        for holders, counts in postings:
            has, repeats = np.isin(rows, holders), np.isin(rows, holders[counts > 1])
            share = (len(holders) - 1) / (size + _PRIOR_ENTRIES)
            shared += has
            mentions += has.astype(int) + repeats
            log_chance += has * np.log(np.maximum(by_length, share))
        ways = np.array([math.log(math.comb(asked, int(count))) for count in shared])
        allowed = np.where(2 * shared >= asked, _CHANCE_WITH_HALF, _CHANCE)
        unlikely = math.log(size) + ways + log_chance < np.log(allowed)
        # One passing mention of one word is never enough, unless that word is the whole query.
        telling: NDArray[np.bool_] = unlikely & (mentions >= min(2, max(1, asked)))
        return telling


def _standardised(scores: Floats) -> Floats:
    standard: Floats = (scores - scores.mean()) / max(float(scores.std()), 1e-9)
    return standard
