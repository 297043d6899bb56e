"""A classifier of gated linear units, after Dauphin et al. 2017 (arXiv 1612.08083)."""

from collections.abc import Sequence

import tensorflow as tf

from tfgcnn.engine.layers.core import Convolution, max_over_time, zero_padding
from tfgcnn.engine.layers.gates import gated
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.models.fast.conv_pool import gate_pooled
from tfgcnn.tasks.classify.models.network import Network
from tfgcnn.tasks.classify.models.words import Words


class GatedCNN(Network):
    """For each width: a gated convolution, then residual ones, then max over time."""

    padded = True  # A window is centred on every token.

    def __init__(self, config: ModelConfig, seed: int) -> None:
        filters = config.num_filters
        super().__init__(seed, len(config.filter_sizes) * filters)
        inputs = [config.embedding_dim] + [filters] * (config.num_layers - 1)
        self.branches = [
            [
                Convolution(f"branch{n}.layer{d}", seed, (width, size, 2 * filters), self.padded)
                for d, size in enumerate(inputs)
            ]
            for n, width in enumerate(config.filter_sizes)
        ]

    def encode(self, vectors: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        return tf.concat([_branch(layers, vectors, lengths) for layers in self.branches], axis=1)

    def call(self, words: Words, training: bool = False) -> tf.Tensor:
        if len(self.branches[0]) > 1:
            return super().call(words, training)
        return tf.concat([gate_pooled(only, words, training) for (only,) in self.branches], axis=1)


class UnpaddedGatedCNN(GatedCNN):
    padded = False  # Every window lies inside the text.


def _branch(layers: Sequence[Convolution], vectors: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    first, *residual = layers
    responses, lengths = first(vectors, lengths)
    features = gated(responses)
    for convolution in residual:
        # The bias made the padding non-zero, and this convolution would read it.
        features = zero_padding(features, lengths)
        responses, lengths = convolution(features, lengths)
        # Without padding there are fewer windows than inputs: each takes its first input.
        features = features[:, : tf.shape(responses)[1]] + gated(responses)
    return max_over_time(features, lengths)
