"""The recurrent classifier: two-way LSTMs and max over time (arXiv 1705.02364)."""

import tensorflow as tf

from tfgcnn.engine.layers.core import max_over_time
from tfgcnn.engine.layers.lstm import TwoWayLSTM
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.models.network import Network


class BiLSTM(Network):
    def __init__(self, config: ModelConfig, seed: int) -> None:
        units = config.num_filters
        super().__init__(seed, 2 * units)
        self.stacked = [
            TwoWayLSTM(f"branch0.layer{n}", seed, 2 * units if n else config.embedding_dim, units)
            for n in range(config.num_layers)
        ]

    def encode(self, vectors: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """An empty text is read as one zero vector."""
        lengths = tf.maximum(lengths, 1)
        features = tf.pad(vectors, [[0, 0], [0, tf.maximum(1 - tf.shape(vectors)[1], 0)], [0, 0]])
        for layer in self.stacked:
            features = layer(tf.cast(features, vectors.dtype), lengths)
        return max_over_time(features, lengths)
