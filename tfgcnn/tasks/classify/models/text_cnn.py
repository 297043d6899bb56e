"""The convolutional classifier of Kim 2014 (arXiv 1408.5882)."""

import tensorflow as tf

from tfgcnn.engine.layers.core import Convolution, max_over_time
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.models.fast.conv_pool import relu_pooled
from tfgcnn.tasks.classify.models.network import Network
from tfgcnn.tasks.classify.models.words import Words


class TextCNN(Network):
    """For each width: a convolution over the windows inside the text, ReLU, max over time."""

    def __init__(self, config: ModelConfig, seed: int) -> None:
        super().__init__(seed, len(config.filter_sizes) * config.num_filters)
        inputs, filters = config.embedding_dim, config.num_filters
        self.convolutions = [
            Convolution(f"branch{number}.layer0", seed, (width, inputs, filters), padded=False)
            for number, width in enumerate(config.filter_sizes)
        ]

    def encode(self, vectors: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        pooled = []
        for convolution in self.convolutions:
            responses, windows = convolution(vectors, lengths)
            pooled.append(max_over_time(tf.nn.relu(responses), windows))
        return tf.concat(pooled, axis=1)

    def call(self, words: Words, training: bool = False) -> tf.Tensor:
        return tf.concat([relu_pooled(one, words, training) for one in self.convolutions], axis=1)
