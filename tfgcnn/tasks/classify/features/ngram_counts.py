"""Choosing the n-grams and subwords that get a row, by counting them in the training texts."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.base.liveness import report_progress
from tfgcnn.base.log import progress
from tfgcnn.inference.keys import CHARACTER_NGRAMS, pair_keys
from tfgcnn.tasks.classify.features.keys import spans, word_keys
from tfgcnn.tasks.token_store import TokenStore

_SUBWORDS = 3, 5
_FEWEST_LETTERS = 0.1  # Of the tokens. Bigrams slow a model down, which a few would not pay for.
_CHUNK_TOKENS = 1 << 21
CHUNK_WORDS = 1 << 16
# Past this many keys the rarest are forgotten on the way, so their counts are lower bounds.
_MOST_COUNTED = 1 << 22


class Counts(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray

    def commonest(self, most: int) -> "Counts":
        """Ties go by key."""
        order = np.lexsort((self.keys, -self.counts))[:most]
        return Counts(self.keys[order], self.counts[order])

    def among(self, wanted: np.ndarray) -> "Counts":
        kept = np.isin(self.keys, wanted)
        return Counts(self.keys[kept], self.counts[kept])


class TokenChunk(NamedTuple):
    """One side of some rows: its tokens end to end, and the place of each one's text in `rows`."""

    side: int
    rows: np.ndarray
    lengths: np.ndarray
    tokens: np.ndarray
    texts: np.ndarray


def added(parts: Iterable[Counts], most: int) -> Counts:
    """Sums the counts of each key, and keeps the commonest."""
    total, room = Counts(np.zeros(0, np.int64), np.zeros(0)), max(2 * most, _MOST_COUNTED)
    for part in parts:
        report_progress()
        keys, places = np.unique(np.concatenate([total.keys, part.keys]), return_inverse=True)
        total = Counts(keys, np.bincount(places, np.concatenate([total.counts, part.counts])))
        if len(keys) > room:
            total = total.commonest(room // 2)
    return total.commonest(most)


def count_subwords(words: Sequence[str], most: int) -> Counts:
    """Counts the words that hold each run. A run of only one word would add nothing to it."""
    keys, counts = added(_runs(words, np.ones(len(words)), _SUBWORDS), most)
    return Counts(keys[counts > 1], counts[counts > 1])


def count_bigrams(store: TokenStore, rows: np.ndarray, most: int) -> Counts:
    """Counts pairs of neighbours, if many tokens are single caseless letters, as in Chinese."""
    is_letter = np.array([len(w) == 1 and unicodedata.category(w) == "Lo" for w in store.words])
    counts = store.word_counts(rows)
    if counts[is_letter].sum() <= _FEWEST_LETTERS * counts.sum():
        return added([], most)
    keys = word_keys(tf.constant(store.words)).numpy()

    def parts() -> Iterator[Counts]:
        for *_, tokens, texts in token_chunks(store, rows):
            pairs = pair_keys(keys[tokens[:-1]], keys[tokens[1:]])[texts[:-1] == texts[1:]]
            yield Counts(pairs, np.ones(len(pairs)))

    found, counts = added(parts(), most)
    return Counts(found[counts > 1], counts[counts > 1])


def count_ngrams(
    store: TokenStore, rows: np.ndarray, most: int, hidden: np.ndarray | None = None
) -> Counts:
    """Counts the texts that hold each word or pair. A run counts once for each word in a text.

    The words that bool [words] `hidden` marks are not counted, and nor are their runs.
    """
    keys = word_keys(tf.constant([*store.words, ""])).numpy()
    edge, word_counts = len(store.words), np.zeros(len(store.words))

    def parts() -> Iterator[Counts]:
        for *_, lengths, tokens, texts in token_chunks(store, rows):
            np.add.at(word_counts, once_a_text(texts, tokens), 1)
            starts, words = edged(tokens, lengths, edge)
            texts = np.insert(texts, starts, texts[starts])
            pairs = once_a_text(texts, pair_keys(keys[words[:-1]], keys[words[1:]]))
            yield Counts(pairs, np.ones(len(pairs)))
        if hidden is not None:
            word_counts[hidden] = 0
        seen = np.flatnonzero(word_counts)
        yield Counts(keys[seen], word_counts[seen])
        yield from _runs([store.words[word] for word in seen], word_counts[seen], CHARACTER_NGRAMS)

    return added(parts(), most)


def words_with_keys(store: TokenStore, rows: np.ndarray, table: np.ndarray) -> list[str]:
    """The words of those rows whose key is in the table, alone or with a neighbour's."""
    keys, table = word_keys(tf.constant([*store.words, ""])).numpy(), np.sort(table)

    def holds(wanted: np.ndarray) -> np.ndarray:
        return table.take(table.searchsorted(wanted), mode="clip") == wanted

    found = holds(keys)
    for chunk in token_chunks(store, rows):
        _, words = edged(chunk.tokens, chunk.lengths, len(store.words))
        pairs = np.c_[words[:-1], words[1:]]
        pairs = pairs[~found[pairs].all(axis=1)]
        found[pairs[holds(pair_keys(*keys[pairs].T))]] = True
    return list(itertools.compress(store.words, found))


def edged(tokens: np.ndarray, lengths: np.ndarray, edge: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns where the texts start, and the tokens with `edge` round each text."""
    # A text with no token is left out, or padding next to padding would get a row.
    starts = (np.cumsum(lengths) - lengths)[lengths > 0]
    return starts, np.append(np.insert(tokens, starts, edge), edge)


def token_chunks(store: TokenStore, rows: np.ndarray) -> Iterator[TokenChunk]:
    chunks = np.array_split(rows, 1 + store.lengths(rows).sum() // _CHUNK_TOKENS)
    parts = list(itertools.product(range(len(store.sides)), chunks))
    for side, chunk in progress(parts, "Counting n-grams", "part", len(parts)):
        lengths, tokens = store.sides[side].lengths(chunk), store.sides[side].take(chunk)
        yield TokenChunk(side, chunk, lengths, tokens, np.repeat(np.arange(len(chunk)), lengths))


def once_a_text(texts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Gives each value once for each text that holds it."""
    order = np.argsort(values, kind="stable")  # `texts` rise, and still do for each value.
    texts, values = texts[order], values[order]
    first = np.ones(len(values), bool)
    first[1:] = (values[1:] != values[:-1]) | (texts[1:] != texts[:-1])
    return values[first]


def _runs(words: Sequence[str], counts: np.ndarray, lengths: tuple[int, int]) -> Iterator[Counts]:
    for start in range(0, len(words), CHUNK_WORDS):
        runs = spans(tf.constant(words[start : start + CHUNK_WORDS]), *lengths)
        yield Counts(runs.keys.numpy(), counts[start + runs.words.numpy()])
