"""A shortcut for the adaptive softmax: a target's loss needs only the head and its own cluster."""

from collections.abc import Callable

import tensorflow as tf

from tfgcnn.engine.layers.gradients import custom_gradient
from tfgcnn.engine.layers.shortcuts import projected
from tfgcnn.models.adaptive_softmax import AdaptiveSoftmax, scores_of

NO_TARGET = -1
# A cluster's rows are padded to a multiple of this, since oneDNN compiles anew for each shape.
_ROW_STEP = 32
# Outside training, at most this many scores are held at once.
_MOST_SCORES = 1 << 22


def target_losses(
    softmax: AdaptiveSoftmax,
    features: tf.Tensor,
    targets: tf.Tensor,
    tied: tf.Tensor | None,
    training: bool,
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
    head, *tails = softmax.output_vectors(tied)
    biases = [tf.identity(bias.value) for bias in softmax.biases]
    cluster = tf.searchsorted(tf.constant(softmax.bounds[1:]), targets, "right")
    in_head = tf.where(cluster > 0, softmax.sizes[0] + cluster - 1, tf.maximum(targets, 0))
    losses = cross_entropy(features, head, biases[0], in_head)
    for number, table in enumerate(tails, 1):
        places = tf.cast(tf.where(tf.equal(cluster, number)), tf.int32)
        real = tf.shape(places)[0]
        rows = tf.pad(tf.reshape(places, [-1]), [[0, -real % _ROW_STEP]])
        in_cluster = tf.maximum(tf.gather(targets, rows) - softmax.bounds[number], 0)
        in_cluster = tf.minimum(in_cluster, softmax.sizes[number] - 1)
        inputs = tf.gather(features, rows)
        if tied is None:
            narrowing = softmax.narrowings[number - 1]
            inputs = tf.squeeze(projected(narrowing, tf.expand_dims(inputs, 0)), 0)
        more = cross_entropy(inputs, table, biases[number], in_cluster)
        losses += tf.scatter_nd(places, more[:real], tf.shape(losses))
    return losses * tf.cast(tf.not_equal(targets, NO_TARGET), tf.float32)


def _places(targets: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.range(tf.size(targets)), targets], axis=1)


def _cross_entropy(
    features: tf.Tensor, table: tf.Tensor, bias: tf.Tensor, targets: tf.Tensor
) -> tf.Tensor:
    """Works through the positions a few at a time, so that memory is bounded."""
    rows = max(_MOST_SCORES // table.shape[0], _ROW_STEP)

    def some(start: tf.Tensor, losses: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        scores = scores_of(features[start : start + rows], table, bias)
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
    chances = tf.nn.softmax(scores_of(features, table, bias))
    losses = -tf.math.log(tf.gather_nd(chances, places) + 1e-37)

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        errors = tf.tensor_scatter_nd_sub(chances, places, tf.ones_like(losses))
        to_bias = tf.squeeze(tf.matmul(tf.expand_dims(upstream, 0), errors), 0)
        errors = tf.cast(errors, features.dtype)
        weights = tf.cast(tf.expand_dims(upstream, -1), features.dtype)
        to_table = tf.matmul(errors, features * weights, transpose_a=True)
        return tf.matmul(errors, table) * weights, tf.cast(to_table, tf.float32), to_bias, None

    return losses, gradient
