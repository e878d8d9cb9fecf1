"""Hybrid ranking, dense plus BM25, and the test of whether a hit is relevant at all."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cerebrum.catalog.entries import Similarity
from cerebrum.knowledge.tokenizer import is_common, is_framing, tokenize

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Postings = tuple[Ints, Floats]

CANDIDATES = 50
"""The number of candidates taken from each of the two methods."""

_K1, _B = 1.2, 0.75
# A model of unrelated text: a given word appears once in this many words.
_DISTINCTIVE_ONCE_IN, _COMMON_ONCE_IN = 12_000, 1_000
# The weight of a common word in a query's subject. A distinctive word weighs 1.
_COMMON_WEIGHT = 0.3
# A small hub says little about how common a word is.
_PRIOR_ENTRIES = 30
# How many unrelated entries may be expected to share as much with the query: on the words alone,
# and when the entry also has most of the query's subject or a moderate similarity.
_CHANCE, _CHANCE_WITH_SUPPORT = 0.02, 0.25
_HIGH_COVERAGE = 0.6
# A word in at least this share of the entries does not distinguish them.
_WIDESPREAD = 0.05
# An entry that repeats a rare word is this many times less likely to have it by chance.
_REPEAT_FACTOR = 4
# An entry of fewer words than this has few incidental words.
_SHORT_ENTRY_WORDS = 40


@dataclass(frozen=True)
class TermCounts:
    """An entry's term counts. Terms are Python hashes, so they are valid in one process only."""

    terms: Ints
    counts: NDArray[np.uint16]

    @classmethod
    def of(cls, text: str) -> Self:
        counted = Counter(map(hash, tokenize(text)))
        return cls(np.fromiter(counted, np.int64), np.fromiter(counted.values(), np.uint16))


class InvertedIndex:
    """An inverted index of entries, stored as sorted arrays."""

    def __init__(self, bags: Mapping[int, TermCounts]) -> None:
        self.ids = np.fromiter(bags, np.int64)
        docs = [*bags.values(), TermCounts.of("")]
        terms = np.concatenate([bag.terms for bag in docs])
        counts = np.concatenate([bag.counts for bag in docs])
        rows = np.repeat(np.arange(len(docs), dtype=np.int32), [len(bag.terms) for bag in docs])
        order = np.argsort(terms)
        self._terms, self._rows, self._counts = terms[order], rows[order], counts[order]
        self.lengths = np.bincount(rows, counts, minlength=len(bags))

    def postings(self, term: int) -> tuple[NDArray[np.int32], NDArray[np.uint16]]:
        span = slice(self._terms.searchsorted(term), self._terms.searchsorted(term, "right"))
        return self._rows[span], self._counts[span]


@dataclass(frozen=True)
class _QueryOverlap:
    """Each candidate's overlap with the query's subject: its words, except framing words."""

    coverage: Floats
    """The weighted share of the subject that it contains, from 0 to 1."""
    rare: Bools
    """Whether it has a distinctive word that few entries have."""
    substantial: Bools
    """Whether it has a distinctive word, three common ones, or the whole subject."""
    by_chance: Floats
    """How many unrelated entries would share as much: more as the hub, query or entry grows."""


class Ranker:
    """Ranks the entries of several inverted indexes as one body of text."""

    def __init__(self, indexes: Sequence[InvertedIndex]) -> None:
        self._indexes = indexes
        self._starts = np.cumsum([0, *(len(inverted_index.ids) for inverted_index in indexes)])
        self._ids = np.concatenate([inverted_index.ids for inverted_index in indexes])
        self._by_id = np.argsort(self._ids)
        self._lengths = np.concatenate([inverted_index.lengths for inverted_index in indexes])
        mean_length = self._lengths.sum() / max(1, len(self._ids))
        self._damping = _K1 * (1 - _B + _B * self._lengths / max(1, mean_length))

    def rank(
        self, query: str, dense: Mapping[int, float], thresholds: Similarity | None = None
    ) -> list[tuple[int, float]]:
        """Return ids and scores, best first. `dense` holds the nearest entries' similarities.

        With `thresholds`, only relevant entries are returned.
        """
        postings = {word: self._postings(hash(word)) for word in dict.fromkeys(tokenize(query))}
        lexical = self._bm25(list(postings.values()))
        matching = np.flatnonzero(lexical)
        matching = matching[np.argsort(-lexical[matching], kind="stable")[:CANDIDATES]]
        near = self._by_id[np.searchsorted(self._ids, list(dense), sorter=self._by_id)]
        rows = np.union1d(matching, near)
        if not len(rows):
            return []
        # An entry that Qdrant did not return is no nearer than the last one that it did.
        farthest = min(dense.values(), default=0.0)
        similar = np.array([dense.get(entry, farthest) for entry in self._ids[rows].tolist()])
        scores = _z_scores(similar) + _z_scores(lexical[rows])
        order = np.argsort(-scores, kind="stable")
        if thresholds:
            subject = {word: posting for word, posting in postings.items() if not is_framing(word)}
            relevant = self._relevant(rows, subject, similar if dense else None, thresholds)
            order = order[relevant[order]]
        return list(zip(self._ids[rows[order]].tolist(), scores[order].tolist(), strict=True))

    def _postings(self, term: int) -> Postings:
        parts = [inverted_index.postings(term) for inverted_index in self._indexes]
        rows = [rows + start for (rows, _), start in zip(parts, self._starts, strict=False)]
        return np.concatenate(rows), np.concatenate([counts for _, counts in parts], dtype=float)

    def _bm25(self, postings: Sequence[Postings]) -> Floats:
        scores = np.zeros(len(self._ids))
        for rows, counts in postings:
            idf = math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += idf * counts * (_K1 + 1) / (counts + self._damping[rows])
        return scores

    def _relevant(
        self,
        rows: Ints,
        subject: Mapping[str, Postings],
        similar: Floats | None,
        thresholds: Similarity,
    ) -> Bools:
        """Return which rows are relevant at all. Scores only order them.

        The more similar an entry is, the less word overlap it needs.
        """
        shared = self._overlap(rows, subject)
        most = shared.coverage > _HIGH_COVERAGE
        unlikely = shared.by_chance < np.where(most, _CHANCE_WITH_SUPPORT, _CHANCE)
        strong: Bools = (shared.substantial & unlikely) | (shared.rare & most)
        if similar is None:
            return strong
        weak = (shared.rare | (shared.coverage >= 0.5)) & (
            (shared.by_chance < _CHANCE_WITH_SUPPORT) | (self._lengths[rows] < _SHORT_ENTRY_WORDS)
        )
        # An embedder with no floor only counts shared words again, so it adds no evidence.
        needed, enough = thresholds.needed, thresholds.enough
        moderate = enough if needed < 0 else (needed + enough) / 2
        return similar >= np.select([strong, weak], [needed, moderate], enough)

    def _overlap(self, rows: Ints, subject: Mapping[str, Postings]) -> _QueryOverlap:
        """Measure the overlap. Matrices are indexed by subject word, then by candidate."""
        size = len(self._ids)
        mentions, spread = np.zeros((len(subject), len(rows))), np.zeros((len(subject), 1))
        for line, (holders, counts) in enumerate(subject.values()):
            mentions[line] = np.bincount(holders, counts, minlength=size)[rows]
            spread[line] = (len(holders) - 1) / (size + _PRIOR_ENTRIES)
        has = mentions > 0
        common = np.array([is_common(word) for word in subject], bool).reshape(-1, 1)
        rare = has & ~common & (spread < _WIDESPREAD)
        weights = np.where(common, _COMMON_WEIGHT, 1)
        once_in = np.where(common, _COMMON_ONCE_IN, _DISTINCTIVE_ONCE_IN)
        chances = np.maximum(self._lengths[rows] / once_in, spread).clip(max=1)
        log_chance = np.log(np.where(has, chances, 1)).sum(axis=0)
        for kind in (common[:, 0], ~common[:, 0]):
            ways = (math.comb(int(kind.sum()), count) for count in has[kind].sum(axis=0).tolist())
            log_chance += [math.log(count) for count in ways]
        repeated = (rare & (mentions > 1)).any(axis=0)
        count = has.sum(axis=0)
        return _QueryOverlap(
            coverage=(has * weights).sum(axis=0) / max(weights.sum(), _COMMON_WEIGHT),
            rare=np.any(rare, axis=0),
            substantial=(has & ~common).any(axis=0) | (count >= min(3, max(1, len(subject)))),
            by_chance=size * np.exp(log_chance.clip(max=0)) / np.where(repeated, _REPEAT_FACTOR, 1),
        )


def _z_scores(scores: Floats) -> Floats:
    standard: Floats = (scores - scores.mean()) / max(float(scores.std()), 1e-9)
    return standard
