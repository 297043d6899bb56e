"""Vectors of the last two and three tokens: memory that costs almost no arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.text.vocabulary import END_ID

EARLIER_TOKENS = 2
TABLE, KEYS = "ngrams.vectors", "ngrams.keys"  # The paths of those weights.
_CHANNELS = 32
_NO_KEY = -1


class NgramEmbedding(Layer):
    """Maps int32 [batch, time] ids to float32 [batch, time, channels], which start as zeros.

    An n-gram has a narrow vector, and one dense layer widens a position's two. All n-grams are
    hashed into the `rows`, until `keep_only` gives each row to one of them.
    """

    def __init__(self, seed: int, vocab_size: int, rows: int, channels: int) -> None:
        super().__init__("ngrams", seed)
        self.vocab_size, self.rows = vocab_size, rows
        # The last row stands for every n-gram that has none.
        self.vectors = self._weight("vectors", np.zeros((rows + 1, _CHANNELS), np.float32))
        self.keys = self.add_weight(
            (rows,), lambda shape, dtype: tf.constant(_NO_KEY, dtype, shape), "int64",
            trainable=False, name="keys",
        )  # fmt: skip
        self.widen = stock.dense("ngrams_widen", seed, 2 * _CHANNELS, channels)
        self.build((None, None))

    def keep_only(self, keys: np.ndarray) -> None:
        """Takes int64 [rows], from `ngram_keys`."""
        self.keys.assign(np.sort(keys))

    def call(
        self,
        ids: tf.Tensor,
        earlier: tf.Tensor | None = None,
        starts: tf.Tensor | None = None,
        gather: Callable[[tf.Variable, tf.Tensor], tf.Tensor] = tf.gather,
    ) -> tf.Tensor:
        """`earlier` and `starts` are as for `last_tokens`.

        Our trainer gives a faster `gather`, which Keras's `fit` on replicas gets no gradient from.
        """
        rows = self._rows(ngram_keys(last_tokens(ids, earlier, starts), self.vocab_size))
        narrow = gather(self.vectors.value, tf.reshape(rows, [-1]))
        return self.widen(tf.reshape(narrow, [tf.shape(ids)[0], tf.shape(ids)[1], 2 * _CHANNELS]))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return *input_shape, self.widen.units

    def _rows(self, keys: tf.Tensor) -> tf.Tensor:
        keys, known = tf.reshape(keys, [-1]), tf.identity(self.keys.value)
        places = tf.minimum(tf.searchsorted(known, keys, out_type=tf.int64), self.rows - 1)
        own = tf.where(tf.equal(tf.gather(known, places), keys), places, self.rows)
        return tf.where(tf.equal(known[0], _NO_KEY), keys % self.rows, own)


def last_tokens(
    ids: tf.Tensor, earlier: tf.Tensor | None = None, starts: tf.Tensor | None = None
) -> tf.Tensor:
    """Gives int32 [batch, time, 3]: the two tokens before each position, and its own.

    Args:
        ids: int32 [batch, time].
        earlier: int32 [batch, 2], the tokens before the window. By default they are end marks.
        starts: bool [batch, time]. All that lies before one of these reads as end marks.
    """
    if earlier is None:
        earlier = tf.fill([tf.shape(ids)[0], EARLIER_TOKENS], END_ID)
    last = tf.concat([earlier[:, 1:], ids], axis=1)[:, :-1]
    if starts is not None:
        last = tf.where(starts, END_ID, last)
    before_last = tf.concat([earlier[:, :1], last], axis=1)[:, :-1]
    if starts is not None:
        before_last = tf.where(starts, END_ID, before_last)
    return tf.stack([before_last, last, ids], axis=-1)


def ngram_keys(tokens: tf.Tensor, vocab_size: int) -> tf.Tensor:
    """Maps `last_tokens` to int64 [batch, time, 2], a number for each bigram and trigram."""
    before_last, last, own = tf.unstack(tf.cast(tokens, tf.int64), axis=-1)
    bigram = last * vocab_size + own
    trigram = (before_last + 1) * vocab_size**2 + bigram
    return tf.stack([bigram, trigram], axis=-1)
