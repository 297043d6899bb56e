"""Counting the different texts that hold a word, a pair of words or a run of characters.

What only one text holds could be read back from a model, so --min_count keeps it out of the tables.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.engine.text.long_numbers import FEWEST_DIGITS, FEWEST_HOLDERS, digit_counts
from tfgcnn.inference.keys import CHARACTER_NGRAMS, pair_keys
from tfgcnn.tasks.classify.features.keys import spans, word_keys
from tfgcnn.tasks.classify.features.ngram_counts import CHUNK_WORDS, edged, token_chunks
from tfgcnn.tasks.token_store import TokenStore

_HOLDER_BITS = 32  # An item and one of its holders are packed into an int64.


class Holders:
    """Of some rows of a store.

    Attributes:
        is_common: bool [words], for those that enough different texts hold to be stored.
        is_long: bool [words], for those with the digits of a long number.
        is_private: bool [words], for a long number that too few texts hold, or a part of one that
            is written in groups. Nothing may be learned from its spelling.
    """

    def __init__(self, store: TokenStore, rows: np.ndarray, copies: np.ndarray, least: int) -> None:
        """`copies` is int [store's rows, sides], equal for texts that count as one."""
        self._store, self._rows, self._copies, self._least = store, rows, copies, least
        self._digits = digit_counts(store.words)
        self._least_for_numbers = max(least, FEWEST_HOLDERS)
        self._counts, self._of_rare_words = _count_holders(
            ((tokens, holders) for tokens, holders, _ in self._chunks()),
            np.full(len(store.words), self._least_for_numbers),
        )
        self.is_long = self._digits >= FEWEST_DIGITS
        is_rare = self._counts < self._least_for_numbers
        self.is_private = (self.is_long | self._in_long_numbers()) & is_rare
        self.is_common = (self._counts >= least) & ~self.is_private

    def common_keys(self, candidates: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Those keys of words, pairs and runs that enough texts hold outside the `hidden` words."""
        table = np.unique(candidates)
        if not len(table):
            return table
        keys = word_keys(tf.constant([*self._store.words, ""])).numpy()
        is_common = np.isin(table, keys[:-1][self.is_common & ~hidden])
        is_common |= self._common_pairs(table, keys, hidden)
        return table[is_common | self._common_runs(table, hidden)]

    def _common_pairs(self, table: np.ndarray, keys: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        edge, needed = len(hidden), np.full(len(table), self._least)
        is_usable, digits = np.append(self.is_common & ~hidden, True), np.append(self._digits, 0)

        def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for tokens, holders, lengths in self._chunks():
                starts, words = edged(tokens, lengths, edge)
                holders = np.insert(holders, starts, holders[starts])
                first, second = words[:-1], words[1:]
                places, found = _find(table, pair_keys(keys[first], keys[second]))
                found &= is_usable[first] & is_usable[second]
                # Such pairs would chain the groups of a card number together.
                is_number = digits[first] + digits[second] >= FEWEST_DIGITS
                needed[places[found & is_number]] = self._least_for_numbers
                yield places[found], holders[found]

        return _count_holders(pairs(), needed)[0] >= needed

    def _common_runs(self, table: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """A common word's runs are common. Another run may be held through several rare words."""
        is_common = np.zeros(len(table), bool)
        for _, places in self._runs_in(table, np.flatnonzero(self.is_common & ~hidden)):
            is_common[places] = True
        words, holders = np.divmod(self._of_rare_words, 1 << _HOLDER_BITS)
        is_rare = ~self.is_common[words] & ~hidden[words]
        words, holders = words[is_rare], holders[is_rare]
        runs = ((places, holders[entries]) for entries, places in self._runs_in(table, words))
        return is_common | (
            _count_holders(runs, np.full(len(table), self._least))[0] >= self._least
        )

    def _runs_in(self, table: np.ndarray, words: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each run of the words that is in the table, its place in `words` and in the table."""
        for start in range(0, len(words), CHUNK_WORDS):
            spellings = [self._store.words[word] for word in words[start : start + CHUNK_WORDS]]
            runs = spans(tf.constant(spellings), *CHARACTER_NGRAMS)
            places, found = _find(table, runs.keys.numpy())
            yield start + runs.words.numpy()[found], places[found]

    def _in_long_numbers(self) -> np.ndarray:
        """Marks the words of a number that has spaces or single symbols between its groups."""
        is_symbol = np.array([len(word) == 1 and not word.isalnum() for word in self._store.words])
        found = np.zeros(len(is_symbol), bool)
        for tokens, _, lengths in self._chunks():
            places = np.flatnonzero(self._digits[tokens])
            texts, gaps = np.cumsum(lengths).searchsorted(places, "right"), np.diff(places)
            goes_on = (gaps == 1) | ((gaps == 2) & is_symbol[tokens[places[:-1] + 1]])
            numbers = np.cumsum(np.r_[True, ~goes_on | (np.diff(texts) > 0)])[: len(places)]
            totals = np.bincount(numbers, self._digits[tokens[places]])
            found[tokens[places[totals[numbers] >= FEWEST_DIGITS]]] = True
        return found

    def _chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields the tokens of some texts, each token's holder, and the texts' lengths."""
        for chunk in token_chunks(self._store, self._rows):
            holders = self._copies[chunk.rows, chunk.side][chunk.texts]
            yield chunk.tokens, holders, chunk.lengths


def _count_holders(
    parts: Iterable[Sequence[np.ndarray]], enough: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Takes items and their holders. An item's holders are forgotten once it has `enough`.

    Returns:
        The number of each item's holders, or at least `enough`; and the other items, each packed
        with each of its holders.
    """
    counts, packed = np.zeros(len(enough), np.int64), np.zeros(0, np.int64)
    for items, holders in parts:
        is_open = counts[items] < enough[items]
        new = items[is_open].astype(np.int64) << _HOLDER_BITS | holders[is_open]
        packed = np.sort(np.r_[packed, new])
        packed = packed[np.diff(packed, prepend=-1) > 0]
        counts = np.maximum(counts, np.bincount(packed >> _HOLDER_BITS, minlength=len(counts)))
        packed = packed[(counts < enough)[packed >> _HOLDER_BITS]]
    return counts, packed


def _find(table: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's place in the sorted table, and whether it is there."""
    places = np.minimum(table.searchsorted(keys), len(table) - 1)
    return places, table[places] == keys
