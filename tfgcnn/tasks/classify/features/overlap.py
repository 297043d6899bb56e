"""What the two texts of a pair have in common. Texts 2n and 2n + 1 of a batch are pair n."""

import tensorflow as tf

from tfgcnn.tasks.classify.features.bags import Bags

OVERLAP_FIGURES = 8
VIEWS = 3


def overlap(places: tf.Tensor, known: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Compares the words, and the pairs of neighbours, of each pair's texts.

    Args:
        places: int32 [texts, time], equal for equal words.
        known: bool [texts, time], false at padding, and where different words share a place.
        lengths: int32 [texts].

    Returns:
        bool [texts, time], true at a word that the other text has too; and float32
        [pairs, OVERLAP_FIGURES]: for each text, the share of its words and neighbours that are
        shared, and the logarithm of the number that are not.
    """
    texts = tf.broadcast_to(tf.expand_dims(tf.range(tf.size(lengths)), 1), tf.shape(places))
    words = known & _in_both(texts, tf.where(known, places, 0))
    wide, both_known = tf.cast(places, tf.int64), known[:, :-1] & known[:, 1:]
    keys = tf.where(both_known, wide[:, :-1] * 2**32 + wide[:, 1:], tf.zeros_like(wide[:, 1:]))
    numbers = tf.reshape(tf.unique(tf.reshape(keys, [-1]))[1], tf.shape(keys))
    neighbours = both_known & _in_both(texts[:, 1:], numbers)
    figures = []
    for shared, count in ((words, lengths), (neighbours, tf.maximum(lengths - 1, 0))):
        hits, total = tf.reduce_sum(tf.cast(shared, tf.float32), 1), tf.cast(count, tf.float32)
        figures += [2 * hits / tf.maximum(total, 1) - 1, tf.math.log1p(total - hits) - 1]
    return words, tf.reshape(tf.stack(figures, axis=1), [-1, OVERLAP_FIGURES])


def views(bags: Bags) -> list[Bags]:
    """Weighs the texts' bags three ways: for what only one has, which one, and what both have."""
    texts, places = tf.unstack(bags.entries, 2, axis=1)
    shared = tf.cast(_in_both(texts, places), tf.float32)
    side = tf.cast(texts % 2, tf.float32) - 0.5
    factors = 1 - shared, (1 - shared) * side, shared / 2
    return [bags._replace(weights=bags.weights * factor) for factor in factors]


def _in_both(texts: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """For entries of any shape, whether the other text of the pair has that value too."""
    texts = tf.cast(texts, tf.int64)
    keys, groups = tf.unique(tf.reshape(texts // 2 * 2**32 + tf.cast(values, tf.int64), [-1]))
    sides = tf.one_hot(tf.reshape(texts % 2, [-1]), 2)
    seen = tf.reduce_all(tf.math.unsorted_segment_sum(sides, groups, tf.size(keys)) > 0, axis=1)
    return tf.reshape(tf.gather(seen, groups), tf.shape(values))
