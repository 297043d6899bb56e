"""The adaptive softmax (Grave et al. 2017, arXiv 1609.04309), with exact probabilities.

The head scores the commonest tokens and one entry for each cluster of rarer ones. A rare token's
probability is its cluster's times its own within that cluster. With no cluster it is a softmax.
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.gradients import custom_gradient
from tfgcnn.engine.layers.linear import Linear

NO_TARGET = -1
VECTOR_SPREAD = 0.1
# A cluster's rows are padded to a multiple of this, since oneDNN compiles anew for each shape.
_ROW_STEP = 32
# Outside training, at most this many scores are held at once.
_MOST_SCORES = 1 << 22


class AdaptiveSoftmax(Layer):
    def __init__(
        self, seed: int, channels: int, counts: np.ndarray, cutoffs: Sequence[int], tied: bool
    ) -> None:
        """Starts as the unigram model of `counts`, which has an entry for each id.

        If `tied`, each call is given the token vectors. If not, each cluster has its own, a
        quarter as long as those of the one before.
        """
        super().__init__("softmax", seed)
        self._bounds = [0, *(cut for cut in cutoffs if 0 < cut < len(counts) - 2), len(counts)]
        self._sizes = np.diff(self._bounds).tolist()
        parts = np.split(counts + 1.0, self._bounds[1:-1])
        parts[0] = np.append(parts[0], [part.sum() for part in parts[1:]])
        self.biases = [
            self._weight(f"bias{number}", np.log(part / part.sum()))
            for number, part in enumerate(parts)
        ]
        tails = len(parts) - 1
        self.clusters = self._vectors("clusters", tails, channels) if tails else None
        self.tables, self.narrowings = [], []
        for number, size in enumerate([] if tied else self._sizes):
            length = max(channels // 4**number, min(channels, 16))
            self.tables.append(self._vectors(f"table{number}", size, length))
            if number:
                self.narrowings.append(Linear(f"softmax_narrow{number}", seed, channels, length))

    def _vectors(self, part: str, *shape: int) -> tf.Variable:
        return self._weight(part, self._random.normal(0, VECTOR_SPREAD, shape))

    def losses(
        self, features: tf.Tensor, targets: tf.Tensor, tied: tf.Tensor | None, training: bool
    ) -> tf.Tensor:
        """Gives minus the log-probability of each target.

        Args:
            features: float [positions, channels].
            targets: int32 [positions]; the loss is zero at NO_TARGET.
            tied: float32 [ids, channels].

        Returns:
            float32 [positions].
        """
        cross_entropy = _training_cross_entropy if training else _cross_entropy
        head, *tails = self._tables(tied)
        cluster = tf.searchsorted(tf.constant(self._bounds[1:]), targets, "right")
        in_head = tf.where(cluster > 0, self._sizes[0] + cluster - 1, tf.maximum(targets, 0))
        losses = cross_entropy(features, head, tf.identity(self.biases[0].value), in_head)
        for number, table in enumerate(tails, 1):
            places = tf.cast(tf.where(tf.equal(cluster, number)), tf.int32)
            real = tf.shape(places)[0]
            rows = tf.pad(tf.reshape(places, [-1]), [[0, -real % _ROW_STEP]])
            in_cluster = tf.maximum(tf.gather(targets, rows) - self._bounds[number], 0)
            in_cluster = tf.minimum(in_cluster, self._sizes[number] - 1)
            inputs = self._narrowed(tf.gather(features, rows), number)
            more = cross_entropy(inputs, table, tf.identity(self.biases[number].value), in_cluster)
            losses += tf.scatter_nd(places, more[:real], tf.shape(losses))
        return losses * tf.cast(tf.not_equal(targets, NO_TARGET), tf.float32)

    def log_probabilities(self, features: tf.Tensor, tied: tf.Tensor | None) -> tf.Tensor:
        """Maps float32 [positions, channels] to float32 [positions, ids]."""
        head, *tails = (
            tf.nn.log_softmax(_scores(self._narrowed(features, number), table, bias.value))
            for number, (table, bias) in enumerate(
                zip(self._tables(tied), self.biases, strict=True)
            )
        )
        common, *clusters = tf.split(head, [self._sizes[0], *[1] * len(tails)], axis=1)
        return tf.concat([common, *map(tf.add, clusters, tails)], axis=1)

    def _tables(self, tied: tf.Tensor | None) -> list[tf.Tensor]:
        if tied is None:
            head, *tails = (tf.identity(table.value) for table in self.tables)
        else:
            head, *tails = tf.split(tied, self._sizes) if len(self._sizes) > 1 else [tied]
        if self.clusters is not None:
            head = tf.concat([head, self.clusters.value], 0)
        return [head, *tails]

    def _narrowed(self, features: tf.Tensor, number: int) -> tf.Tensor:
        if not (number and self.narrowings):
            return features
        return tf.squeeze(self.narrowings[number - 1](tf.expand_dims(features, 0)), 0)


def _scores(features: tf.Tensor, table: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    products = tf.matmul(features, tf.cast(table, features.dtype), transpose_b=True)
    return tf.nn.bias_add(tf.cast(products, tf.float32), bias)


def _places(targets: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.range(tf.size(targets)), targets], axis=1)


def _cross_entropy(
    features: tf.Tensor, table: tf.Tensor, bias: tf.Tensor, targets: tf.Tensor
) -> tf.Tensor:
    """Works through the positions a few at a time, so that memory is bounded."""
    rows = max(_MOST_SCORES // table.shape[0], _ROW_STEP)

    def some(start: tf.Tensor, losses: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        scores = _scores(features[start : start + rows], table, bias)
        chosen = tf.gather_nd(scores, _places(targets[start : start + rows]))
        # The likeliest token's probability cannot underflow, unlike the target's.
        likeliest = tf.reduce_max(tf.nn.softmax(scores), axis=1)
        block = tf.reduce_max(scores, axis=1) - chosen - tf.math.log(likeliest)
        return start + rows, losses.write(start // rows, block)

    size = tf.size(targets)
    pieces = tf.TensorArray(tf.float32, -(-size // rows), element_shape=[None], infer_shape=False)
    _, pieces = tf.while_loop(
        lambda start, _: start < size, some, (0, pieces), parallel_iterations=1
    )
    return tf.cond(size > 0, pieces.concat, lambda: tf.zeros([0]))


@custom_gradient
def _training_cross_entropy(
    features: tf.Tensor, table: tf.Tensor, bias: tf.Tensor, targets: tf.Tensor
) -> tuple[tf.Tensor, Callable[..., tuple[tf.Tensor | None, ...]]]:
    """Passes over the scores fewer times than TensorFlow's op, and scales only what is small."""
    table = tf.cast(table, features.dtype)
    places = _places(targets)
    chances = tf.nn.softmax(_scores(features, table, bias))
    losses = -tf.math.log(tf.gather_nd(chances, places) + 1e-37)

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        errors = tf.tensor_scatter_nd_sub(chances, places, tf.ones_like(losses))
        to_bias = tf.squeeze(tf.matmul(tf.expand_dims(upstream, 0), errors), 0)
        errors = tf.cast(errors, features.dtype)
        weights = tf.cast(tf.expand_dims(upstream, -1), features.dtype)
        to_table = tf.matmul(errors, features * weights, transpose_a=True)
        return tf.matmul(errors, table) * weights, tf.cast(to_table, tf.float32), to_bias, None

    return losses, gradient
