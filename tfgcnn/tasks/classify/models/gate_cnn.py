"""Gated linear units, after Dauphin et al. 2017 (arXiv 1612.08083)."""

import functools

import tensorflow as tf

from tfgcnn.engine.layers.core import Convolution, Layer, max_over_time, zero_padding
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.models.fast.conv_pool_eval import pooled_responses
from tfgcnn.tasks.classify.models.fast.conv_pool_train import winning_responses
from tfgcnn.tasks.classify.models.words import Words, in_sequence


class GatedBranch(Layer):
    """One filter width: a gated convolution, then residual ones, then max over time."""

    def __init__(
        self, name: str, seed: int, width: int, config: ModelConfig, *, padded: bool
    ) -> None:
        super().__init__(name, seed)
        inputs = [config.embedding_dim] + [config.num_filters] * (config.num_layers - 1)
        self.convolutions = [
            Convolution(f"{name}.layer{depth}", seed, (width, size, 2 * config.num_filters), padded)
            for depth, size in enumerate(inputs)
        ]

    def call(self, words: Words, training: bool = False) -> tf.Tensor:
        """Returns float [batch, filters]."""
        first, *residual = self.convolutions
        if not (training or residual):
            return pooled_responses(first, words, _gated, parts=2)
        if not residual:
            return gate(first, winning_responses(first, words, functools.partial(gate, first)))
        responses, lengths = first(in_sequence(words, training), words.lengths)
        features = gate(first, responses)
        for convolution in residual:
            # The bias made the padding non-zero, and this convolution would read it.
            features = zero_padding(features, lengths)
            responses, lengths = convolution(features, lengths)
            # Without padding there are fewer windows than inputs: each takes its first input.
            features = features[:, : tf.shape(responses)[1]] + gate(convolution, responses)
        return max_over_time(features, lengths)


def gate(convolution: Convolution, responses: tf.Tensor) -> tf.Tensor:
    """Adds the bias, and lets the second half of the channels gate the first."""
    return _gated(*tf.split(convolution.add_bias(responses), 2, axis=-1))


def _gated(values: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
    return values * tf.sigmoid(gates)
