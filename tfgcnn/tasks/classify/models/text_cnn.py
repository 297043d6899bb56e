"""The convolution of Kim 2014 (arXiv 1408.5882)."""

import tensorflow as tf

from tfgcnn.engine.layers.core import Convolution, Layer
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.models.fast.conv_pool_eval import pooled_responses
from tfgcnn.tasks.classify.models.fast.conv_pool_train import winning_responses
from tfgcnn.tasks.classify.models.words import Words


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
