"""Gated linear units, after Dauphin et al. 2017 (arXiv 1612.08083)."""

import tensorflow as tf

from tfgcnn.config import ModelConfig
from tfgcnn.models.layers import Convolution, Layer, max_over_time, zero_padding


class GatedBranch(Layer):
    """One filter width: a gated convolution, then residual ones, then max over time."""

    def __init__(
        self, name: str, seed: int, width: int, config: ModelConfig, *, padded: bool
    ) -> None:
        super().__init__(name, seed)
        self._padded = padded
        inputs = [config.embedding_dim] + [config.num_filters] * (config.num_layers - 1)
        self.convolutions = [
            Convolution(f"{name}.layer{depth}", seed, width, channels, 2 * config.num_filters)
            for depth, channels in enumerate(inputs)
        ]

    def call(self, features: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Maps float [batch, time, channels], zero from `lengths` on, to [batch, filters]."""
        first, *residual = self.convolutions
        features, lengths = self._gate(first, features, lengths)
        for convolution in residual:
            # The bias made the padding non-zero, and this convolution would read it.
            features = zero_padding(features, lengths)
            gated, lengths = self._gate(convolution, features, lengths)
            # Without padding there are fewer windows than inputs: each takes its first input.
            features = features[:, : tf.shape(gated)[1]] + gated
        return max_over_time(features, lengths)

    def _gate(
        self, convolution: Convolution, features: tf.Tensor, lengths: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        responses, lengths = convolution(features, lengths, padded=self._padded)
        values, gates = tf.split(convolution.add_bias(responses), 2, axis=-1)
        return values * tf.sigmoid(gates), lengths
