"""Where the two texts of a pair meet: before the encoder that they share, and after it."""

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.stock import output_layer
from tfgcnn.engine.text.featurizer import PADDING_PLACE
from tfgcnn.tasks.classify.features.overlap import OVERLAP_FIGURES
from tfgcnn.tasks.classify.models.words import Words

_MARK_SPREAD = 0.3
# Most of what pairs teach holds in either order, and is learned sooner if order starts out faint.
DIRECTION = 0.25


class Matching(Layer):
    """Gives a word another vector where the other text has it too."""

    def __init__(self, seed: int, channels: int) -> None:
        super().__init__("matching", seed)
        self.scale = self._weight("scale", np.ones(channels))
        self.marks = self._weight("marks", self._random.normal(0, _MARK_SPREAD, (2, channels)))

    def call(self, words: Words, shared: tf.Tensor) -> Words:
        """`shared` is bool [texts, time]."""
        count = tf.shape(words.vectors)[0]
        real = tf.expand_dims(1 - tf.one_hot(PADDING_PLACE, count), 1)
        alone, matched = tf.unstack(self.marks.value)
        vectors = [(words.vectors + alone) * real, words.vectors * self.scale.value + matched]
        places = words.places + count * tf.cast(shared, tf.int32)
        return Words(tf.concat(vectors, axis=0), places, words.lengths)


class Comparison(Layer):
    def __init__(self, seed: int, inputs: int, outputs: int) -> None:
        super().__init__("comparison", seed)
        self.encoded = output_layer("comparison_encoded", seed, 4 * inputs, outputs)
        self.overlap = output_layer("comparison_overlap", seed, OVERLAP_FIGURES, outputs)

    def call(self, pooled: tf.Tensor, overlap: tf.Tensor) -> tf.Tensor:
        """Maps float [texts, inputs] and the pairs' figures to float32 [pairs, outputs]."""
        pooled = tf.reshape(tf.cast(pooled, tf.float32), [-1, 2, pooled.shape[-1]])
        first, second = tf.unstack(pooled, axis=1)
        gap = first - second
        # Unstacked anew, or three gradients would meet in a sum whose order the threads decide.
        product = tf.multiply(*tf.unstack(pooled, axis=1))
        joined = tf.concat([first + second, DIRECTION * gap, tf.abs(gap), product], axis=1)
        return tf.nn.gelu(self.encoded(joined) + self.overlap(overlap), approximate=True)
