"""The recurrent classifier's encoder: two-way LSTMs and max over time (arXiv 1705.02364)."""

import tensorflow as tf

from tfgcnn.engine.layers.core import Layer, max_over_time
from tfgcnn.engine.layers.lstm import TwoWayLSTM
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.models.words import Words, in_sequence


class RecurrentBranch(Layer):
    def __init__(self, name: str, seed: int, config: ModelConfig) -> None:
        super().__init__(name, seed)
        units = config.num_filters
        self.stacked = [
            TwoWayLSTM(f"{name}.layer{n}", seed, 2 * units if n else config.embedding_dim, units)
            for n in range(config.num_layers)
        ]

    def call(self, words: Words, training: bool = False) -> tf.Tensor:
        """Returns float32 [batch, 2 * units]. An empty text is read as one zero vector."""
        features, lengths = in_sequence(words, training), tf.maximum(words.lengths, 1)
        features = tf.pad(features, [[0, 0], [0, tf.maximum(1 - tf.shape(features)[1], 0)], [0, 0]])
        for layer in self.stacked:
            features = layer(tf.cast(features, words.vectors.dtype), lengths)
        return max_over_time(features, lengths)
