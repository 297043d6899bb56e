"""The keys of `inference/keys.py` in TensorFlow, those of words, and finding them in a table."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.text.lookup import hash_table
from tfgcnn.inference.keys import (
    INVERSE_POWERS,
    LONGEST_WORD,
    MISSING,
    POWERS,
    WORD_END,
    WORD_START,
)


class Spans(NamedTuple):
    """Runs of characters in some words. Places count through all the words and their marks.

    Attributes:
        keys: int64 [spans].
        words: int32 [spans], the word that each lies in.
        starts: int32 [spans], the place of its first character.
        ends: int32 [spans], the place after its last.
        bounds: int32 [words + 1], the place where each word starts.
    """

    keys: tf.Tensor
    words: tf.Tensor
    starts: tf.Tensor
    ends: tf.Tensor
    bounds: tf.Tensor


def word_keys(words: tf.Tensor) -> tf.Tensor:
    """Maps strings to int64 of the same shape, by FarmHash. Stored runs hold these keys."""
    return tf.strings.to_hash_bucket_fast(words, 2**63 - 1)


def spans(words: tf.Tensor, shortest: int, longest: int) -> Spans:
    """Every run of so many characters in each of string [words]. An empty word has none."""
    cut = tf.strings.substr(words, 0, LONGEST_WORD, unit="UTF8_CHAR")
    marked = tf.strings.join([WORD_START, cut, WORD_END])  # `+` would wake the thread pool.
    bounds, owners, sums, places = _running_sums(tf.where(tf.equal(words, ""), "", marked))
    starts = tf.range(tf.size(owners))
    limits = tf.minimum(starts + longest, tf.gather(bounds, owners + 1)) + 1
    ends = tf.ragged.range(tf.minimum(starts + shortest, limits), limits, row_splits_dtype=tf.int32)
    starts, ends = _owners(ends.row_splits), ends.values
    # Dividing by the first character's power gives a run the same key wherever it lies.
    inverses = tf.gather(INVERSE_POWERS, tf.gather(places, starts))
    keys = (tf.gather(sums, ends) - tf.gather(sums, starts)) * inverses
    return Spans(keys, tf.gather(owners, starts), starts, ends, bounds)


def _running_sums(texts: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Returns each text's bounds, and each character's text, sum before it and place."""
    bounds, codes = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8", Tsplits=tf.int32)
    owners = _owners(bounds)
    places = tf.range(tf.size(codes)) - tf.gather(bounds, owners)
    terms = tf.cast(codes + 1, tf.int64) * tf.gather(POWERS, places)
    return bounds, owners, tf.cumsum(tf.pad(terms, [[1, 0]])), places


def _owners(bounds: tf.Tensor) -> tf.Tensor:
    """Maps int32 [rows + 1] bounds to the row of each item."""
    openings = tf.math.unsorted_segment_sum(tf.ones_like(bounds), bounds, bounds[-1] + 1)
    return tf.cumsum(openings[:-1]) - 1


class KeyTable(tf.Module):
    def __init__(self, keys: np.ndarray, findable: np.ndarray | bool = True) -> None:
        super().__init__()
        numbers = np.where(findable, np.arange(len(keys)), MISSING)
        known, rows = (keys, numbers) if len(keys) else ([0], [MISSING])  # It cannot be empty.
        self._table = hash_table(tf.constant(known, tf.int64), tf.constant(rows, tf.int32), MISSING)

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        """Maps int64 keys to int32 rows, or MISSING."""
        return self._table.lookup(keys)
