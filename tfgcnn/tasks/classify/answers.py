"""A classifier's logits to its answers in TensorFlow, since a SavedModel must stand alone.

Tests hold these to `inference/targets.py`.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfgcnn.engine.task import Tensors
from tfgcnn.inference.targets import Number, OneLabel, SeveralLabels, Target
from tfgcnn.inference.thresholds import LEAST_PROBABILITY, SCOPE_LABELS


def values_of(target: Target, logits: tf.Tensor, scale: Any = None) -> tf.Tensor:
    """The `values` of `Scores`. A number needs its `scale`."""
    if not target.has_labels:
        return numbers(logits, scale)
    return tf.sigmoid(logits) if target.several else tf.nn.softmax(logits)


def served(target: Target, values: tf.Tensor) -> Tensors:
    """As `Target.served`."""
    return {target.output: values, **_ANSWERS[type(target)](target, values)}


def numbers(logits: tf.Tensor, scale: Any) -> tf.Tensor:
    """`scale` is float64 [4]: the training targets' mean, spread, least and greatest."""
    mean, spread, least, greatest = tf.unstack(scale)
    return tf.clip_by_value(mean + spread * tf.cast(logits[:, 0], tf.float64), least, greatest)


def confidence(probabilities: tf.Tensor) -> tf.Tensor:
    """The likeliest label's probability, float64 [batch], as `results.widened` gives it."""
    wide = tf.cast(probabilities, tf.float64)
    return tf.reduce_max(wide, axis=1) / tf.reduce_sum(wide, axis=1)


def scope_scores(probabilities: tf.Tensor) -> tf.Tensor:
    """As `thresholds.scope_scores` gives them."""
    labels = min(probabilities.shape[1], SCOPE_LABELS)
    highest = tf.cast(tf.math.top_k(probabilities, labels).values, tf.float64)
    logs = tf.math.log(tf.maximum(highest, LEAST_PROBABILITY))
    return tf.reduce_max(logs, axis=1) - tf.reduce_sum(logs, axis=1) / labels


def _one_label(target: Target, probabilities: tf.Tensor) -> Tensors:
    overall, by_label, scope = target.thresholds
    names, given = tf.constant(target.labels), tf.argmax(probabilities, axis=1)
    least = tf.constant(by_label or overall, tf.float64)
    unsure = confidence(probabilities) < (tf.gather(least, given) if by_label else least)
    if scope:
        unsure |= scope_scores(probabilities) < tf.constant(scope, tf.float64)
    return {
        "label": tf.where(unsure, "", tf.gather(names, given)),
        "classes": _for_each_row(names, probabilities),
    }


def _several_labels(target: Target, probabilities: tf.Tensor) -> Tensors:
    names, least = tf.constant(target.labels), tf.constant(target.built_in.by_label, tf.float32)
    chances = tf.where(probabilities >= least, probabilities, -1.0)
    chances, order = tf.math.top_k(chances, len(target.labels))
    return {
        "labels": tf.where(chances < 0, "", tf.gather(names, order)),
        "classes": _for_each_row(names, probabilities),
        "thresholds": _for_each_row(least, probabilities),
    }


def _for_each_row(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """TensorFlow Serving wants a first axis of the batch on every output."""
    return tf.tile(tf.expand_dims(values, 0), [tf.shape(like)[0], 1])


_ANSWERS: dict[type[Target], Callable[[Target, tf.Tensor], Tensors]] = {
    OneLabel: _one_label,
    SeveralLabels: _several_labels,
    Number: lambda target, values: {},
}
