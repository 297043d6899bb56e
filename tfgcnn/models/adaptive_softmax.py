"""The adaptive softmax (Grave et al. 2017, arXiv 1609.04309), with exact probabilities.

The head scores the commonest tokens and one entry for each cluster of rarer ones. A rare token's
probability is its cluster's times its own within that cluster. With no cluster it is a softmax.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.core import Layer

VECTOR_SPREAD = 0.1


class AdaptiveSoftmax(Layer):
    """Ids go by frequency. Part 0 is the head, and the others are the clusters.

    If `tied`, each call is given the token vectors. If not, each part has its own, a quarter as
    long as those of the one before.

    Attributes:
        bounds, sizes: each part's first id, and its number of tokens.
    """

    def __init__(
        self, seed: int, channels: int, ids: int, cutoffs: Sequence[int], tied: bool
    ) -> None:
        super().__init__("softmax", seed)
        self.bounds = [0, *(cut for cut in cutoffs if 0 < cut < ids - 2), ids]
        self.sizes = np.diff(self.bounds).tolist()
        self.biases = [
            self._weight(f"bias{number}", bias)
            for number, bias in enumerate(self._unigram_biases(np.zeros(ids)))
        ]
        tails = len(self.sizes) - 1
        self.clusters = self._vectors("clusters", tails, channels) if tails else None
        self.tables, self.narrowings = [], []
        for number, size in enumerate([] if tied else self.sizes):
            length = max(channels // 4**number, min(channels, 16))
            self.tables.append(self._vectors(f"table{number}", size, length))
            if number:
                name = f"softmax_narrow{number}"
                self.narrowings.append(stock.dense(name, seed, channels, length))
        self.build((None, None, channels))

    def start_as_unigram_model(self, counts: np.ndarray) -> None:
        """`counts` says how often each id occurs."""
        for bias, value in zip(self.biases, self._unigram_biases(counts), strict=True):
            bias.assign(value)

    def call(self, features: tf.Tensor, tied: tf.Tensor | None = None) -> tf.Tensor:
        """Maps float [..., channels] to float32 [..., ids], the log-probabilities."""
        features = tf.cast(features, tf.float32)
        parts = []
        for number, table in enumerate(self.output_vectors(tied)):
            is_narrowed = number > 0 and tied is None
            inputs = self.narrowings[number - 1](features) if is_narrowed else features
            parts.append(tf.nn.log_softmax(scores_of(inputs, table, self.biases[number].value)))
        head, *tails = parts
        common, *clusters = tf.split(head, [self.sizes[0], *[1] * len(tails)], axis=-1)
        rare = [cluster + tail for cluster, tail in zip(clusters, tails, strict=True)]
        return tf.concat([common, *rare], axis=-1)

    def output_vectors(self, tied: tf.Tensor | None) -> list[tf.Tensor]:
        """Each part's float32 [entries, channels]. `tied` is float [ids, channels]."""
        if tied is None:
            head, *tails = (tf.identity(table.value) for table in self.tables)
        else:
            tied = tf.cast(tied, tf.float32)
            head, *tails = tf.split(tied, self.sizes) if len(self.sizes) > 1 else [tied]
        if self.clusters is not None:
            head = tf.concat([head, self.clusters.value], 0)
        return [head, *tails]

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return *input_shape[:-1], self.bounds[-1]

    def _unigram_biases(self, counts: np.ndarray) -> list[np.ndarray]:
        head, *tails = np.split(counts + 1.0, self.bounds[1:-1])
        head = np.append(head, [tail.sum() for tail in tails])
        return [np.log(part / part.sum()) for part in (head, *tails)]

    def _vectors(self, part: str, *shape: int) -> keras.Variable:
        return self._weight(part, self._random.normal(0, VECTOR_SPREAD, shape))


def scores_of(features: tf.Tensor, table: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Float32 [..., entries]. The product is in the dtype of the features."""
    products = tf.matmul(features, tf.cast(table, features.dtype), transpose_b=True)
    return tf.nn.bias_add(tf.cast(products, tf.float32), bias)
