"""What it costs to spell a word that is not in the vocabulary, a byte at a time."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.tokenizer import NOT_UTF8
from tfgcnn.engine.text.vocabulary import Vocabulary


class Spelling:
    """Each byte, and a word's end, is as likely as it is among the vocabulary's words."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        counts = np.bincount(_bytes(utf8(vocabulary.words)), minlength=256) + 1.0
        self._losses = np.log(counts.sum() / counts)

    def loss(self, words: Iterable[bytes]) -> float:
        """In nats, for them all."""
        return float(self._losses[_bytes(words)].sum())

    def losses(self, words: tf.Tensor) -> tf.Tensor:
        """Maps string [words] to float64 [words]."""
        ended = words + NOT_UTF8
        spelled = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(ended), tf.uint8), tf.int32)
        owners = tf.repeat(tf.range(tf.size(words)), tf.strings.length(ended))
        losses = tf.gather(self._losses, spelled)
        return tf.math.unsorted_segment_sum(losses, owners, tf.size(words))


def _bytes(words: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(NOT_UTF8.join([*words, b""]), np.uint8)
