"""The convolution of Kim 2014 (arXiv 1408.5882)."""

import tensorflow as tf

from tfgcnn.config import ModelConfig
from tfgcnn.models.layers import Convolution, Layer
from tfgcnn.models.pooled import pooled_responses
from tfgcnn.models.winners import winning_responses
from tfgcnn.models.words import Words


class TextCNNBranch(Layer):
    """One filter width: a convolution over the windows inside the text, ReLU, max over time."""

    def __init__(self, name: str, seed: int, width: int, config: ModelConfig) -> None:
        super().__init__(name, seed)
        shape = (width, config.embedding_dim, config.num_filters)
        self.convolution = Convolution(f"{name}.layer0", seed, shape, padded=False)

    def call(self, words: Words, training: bool = False) -> tf.Tensor:
        """Returns float [batch, filters]."""
        # The bias and ReLU keep the order of responses, so they can wait until one is left.
        if not training:
            return tf.nn.relu(pooled_responses(self.convolution, words, lambda sums: sums))
        pooled = winning_responses(self.convolution, words, score=tf.identity)
        return tf.nn.relu(self.convolution.add_bias(pooled))
