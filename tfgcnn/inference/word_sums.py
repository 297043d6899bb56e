"""Adding up a table's rows over the spellings of some words, as the model does for a stranger."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .keys import (
    CHARACTER_NGRAMS,
    LONGEST_SPAN,
    LONGEST_WORD,
    MISSING,
    WORD_END,
    WORD_START,
    keys_from_each_place,
)

_FILTER_SIZE = 1 << 21


class SortedKeys:
    """Maps int64 keys to their rows, or to MISSING."""

    def __init__(self, keys: np.ndarray, findable: np.ndarray | bool = True) -> None:
        order = np.argsort(keys)
        self._keys = keys[order]
        self._rows = np.where(findable, np.arange(len(keys)), MISSING)[order]
        # Most keys that are asked for are missing, and this spares nearly all of those the search.
        self._may_have = np.zeros(_FILTER_SIZE, bool)
        self._may_have[_filter_places(keys)] = True

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        rows, asked = np.full(keys.shape, MISSING), self._may_have[_filter_places(keys)]
        keys = keys[asked]
        places = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        rows[asked] = np.where(self._keys[places] == keys, self._rows[places], MISSING)
        return rows


def _filter_places(keys: np.ndarray) -> np.ndarray:
    return (keys >> 32) & (_FILTER_SIZE - 1)


class Bags(NamedTuple):
    """For each of `size` words, some rows of a table: int [entries] twice, word by word."""

    words: np.ndarray
    rows: np.ndarray
    size: int

    def sum(self, table: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Takes float32 [rows, ...] and a weight for each entry. Returns float32 [size, ...]."""
        sums = np.zeros((self.size, *table.shape[1:]), np.float32)
        weights = weights.astype(np.float32).reshape(-1, *[1] * (table.ndim - 1))
        # Every word's first entry, then its second, and so on: far faster than `np.add.at`.
        sizes = np.bincount(self.words, minlength=self.size)
        firsts = np.cumsum(sizes) - sizes
        for rank in range(sizes.max(initial=0)):
            words = np.flatnonzero(sizes > rank)
            entries = firsts[words] + rank
            sums[words] += table[self.rows[entries]] * weights[entries]
        return sums

    def scaled_sum(self, table: np.ndarray) -> np.ndarray:
        """Each word's sum, over the root of its number of rows."""
        return self.sum(table, np.bincount(self.words)[self.words] ** -0.5)


def runs_of(words: Sequence[str], table: SortedKeys) -> Bags:
    """Each word's runs of characters that are in the table. An empty word has none."""
    shortest, longest = CHARACTER_NGRAMS
    rows, bounds = _rows_from_each_place(words, table, shortest, longest)
    places, lengths = np.nonzero(rows != MISSING)
    return Bags(bounds.searchsorted(places, "right") - 1, rows[places, lengths], len(words))


def pieces_of(words: Sequence[str], table: SortedKeys) -> Bags:
    """Takes the longest piece at each word's start, and so on. It skips what no piece covers."""
    rows, bounds = _rows_from_each_place(words, table, 1, LONGEST_SPAN)
    lengths = np.where(rows != MISSING, np.arange(1, LONGEST_SPAN + 1), 0).max(axis=1)
    is_reached = np.zeros(len(rows), bool)
    places, ends = bounds[:-1], bounds[1:]
    while (unfinished := places < ends).any():
        places, ends = places[unfinished], ends[unfinished]
        is_reached[places] = True
        places = places + np.maximum(lengths[places], 1)
    places = np.flatnonzero(is_reached & (lengths > 0))
    owners = bounds.searchsorted(places, "right") - 1
    return Bags(owners, rows[places, lengths[places] - 1], len(words))


def _rows_from_each_place(
    words: Sequence[str], table: SortedKeys, shortest: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `keys_from_each_place` for the words with their marks, but the table's rows."""
    marked = [WORD_START + word[:LONGEST_WORD] + WORD_END if word else "" for word in words]
    keys, bounds = keys_from_each_place(marked, longest)
    room = np.repeat(bounds[1:], np.diff(bounds)) - np.arange(len(keys))
    lengths = np.arange(1, longest + 1)
    fits = (lengths >= shortest) & (lengths <= room[:, None])
    rows = np.full(keys.shape, MISSING)
    rows[fits] = table(keys[fits])
    return rows, bounds
