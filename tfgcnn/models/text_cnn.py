"""The convolution of Kim 2014 (arXiv 1408.5882)."""

import tensorflow as tf

from tfgcnn.config import ModelConfig
from tfgcnn.models.layers import Convolution, Layer, max_over_time


class TextCNNBranch(Layer):
    """One filter width: a convolution over the windows inside the text, ReLU, max over time."""

    def __init__(self, name: str, seed: int, width: int, config: ModelConfig) -> None:
        super().__init__(name, seed)
        self.convolution = Convolution(
            f"{name}.layer0", seed, width, config.embedding_dim, config.num_filters
        )

    def call(self, features: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Maps float [batch, time, channels], zero from `lengths` on, to [batch, filters]."""
        responses, lengths = self.convolution(features, lengths, padded=False)
        # The bias and ReLU keep the order of responses, so they can wait until one is left.
        return tf.nn.relu(self.convolution.add_bias(max_over_time(responses, lengths)))
