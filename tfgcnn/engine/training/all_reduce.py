"""Summing over the replicas, in few messages. Call these inside a replica."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfgcnn.engine.layers.core import on_gpu
from tfgcnn.engine.training.optimizers import Gradient

_FLOAT16_ROOM = 2.0**15  # Half of the largest float16, which leaves room for rounding.


def summed(values: Any) -> Any:
    """Sums a nest of tensors and of `IndexedSlices`, whose rows are joined and may then repeat."""
    replicas = tf.distribute.get_replica_context()
    if replicas.num_replicas_in_sync == 1:
        return values
    flat, sums = dict(enumerate(map(_never_empty, tf.nest.flatten(values)))), {}
    # TensorFlow packs the tensors of one call into one message, so they must be of one dtype.
    for dtype in dict.fromkeys(value.dtype for value in flat.values()):
        alike = {place: value for place, value in flat.items() if value.dtype == dtype}
        sums.update(replicas.all_reduce("SUM", alike))
    return tf.nest.pack_sequence_as(values, [_like(flat[n], sums[n]) for n in flat])


def _never_empty(value: Gradient) -> Gradient:
    """Adds a row numbered -1 if there is none: a collective gather of no rows at all crashes."""
    if not isinstance(value, tf.IndexedSlices):
        return value
    row = (
        tf.zeros([1, *value.values.shape[1:]], value.dtype),
        tf.constant([-1], value.indices.dtype),
    )
    rows = tf.cond(tf.size(value.indices) > 0, lambda: (value.values, value.indices), lambda: row)
    return tf.IndexedSlices(*rows, value.dense_shape)


def _like(value: Gradient, total: Gradient) -> Gradient:
    """Gives back the static shape, which unpacking loses, and drops any rows numbered -1."""
    if not isinstance(value, tf.IndexedSlices):
        return tf.ensure_shape(total, value.shape)
    rows = total.values, total.indices
    real = tf.where(total.indices >= 0)[:, 0]
    values, indices = tf.cond(
        tf.size(real) < tf.size(total.indices),
        lambda: tuple(tf.gather(part, real) for part in rows),
        lambda: rows,
    )
    values = tf.ensure_shape(values, [None, *value.values.shape[1:]])
    return tf.IndexedSlices(values, indices, total.dense_shape)


def largest(gradients: Sequence[Gradient]) -> tf.Tensor:
    """Each one's largest size: float64 [gradients]. Their sum over replicas bounds any sum."""
    sizes = (tf.reduce_max(tf.abs(_values(gradient))) for gradient in gradients)
    return tf.cast(tf.maximum(tf.stack(list(sizes)), 0), tf.float64)


def summed_in_float16(gradients: Sequence[Gradient], bounds: tf.Tensor) -> list[Gradient]:
    """Scales each gradient so that its sum, which is at most its bound, just fits in float16."""
    scales = tf.unstack(tf.cast(_FLOAT16_ROOM / tf.maximum(bounds, 1e-30), tf.float32))
    small = [
        with_values(gradient, tf.cast(_values(gradient) * scale, tf.float16))
        for gradient, scale in zip(gradients, scales, strict=True)
    ]
    return [
        with_values(gradient, tf.cast(_values(gradient), tf.float32) / scale)
        for gradient, scale in zip(summed(small), scales, strict=True)
    ]


def merged(gradient: Gradient) -> Gradient:
    """Sums repeated rows, without which a norm is wrong."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    if on_gpu():  # There int32 numbers, and any condition, would have to go to the host and back.
        rows, places = tf.unique(tf.cast(gradient.indices, tf.int64))
        values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
    else:
        rows, places = tf.unique(gradient.indices)
        values = tf.cond(
            tf.size(rows) < tf.size(places),
            lambda: tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)),
            lambda: gradient.values,
        )
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def scaled(gradient: Gradient, factor: tf.Tensor) -> Gradient:
    return with_values(gradient, _values(gradient) * factor)


def with_values(gradient: Gradient, values: tf.Tensor) -> Gradient:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
    return values


def _values(gradient: Gradient) -> tf.Tensor:
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient
