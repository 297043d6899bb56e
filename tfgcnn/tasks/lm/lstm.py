"""Stacked LSTMs with dropout between them (Zaremba et al. 2014, arXiv 1409.2329)."""

import tensorflow as tf

from tfgcnn.engine.layers.causal import AttentionHook, State
from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.dropout import DropoutKey, window_dropout
from tfgcnn.engine.layers.lstm import LSTM
from tfgcnn.settings.model_flags import ModelConfig


class RecurrentStack(Layer):
    """The body of an `lstm` language model. Its attributes are those of `CausalStack`."""

    def __init__(self, config: ModelConfig, seed: int) -> None:
        super().__init__("recurrent", seed)
        self._dropout = config.dropout
        units = config.num_filters
        self.stacked = [
            LSTM(f"layer{number}", seed, units if number else config.embedding_dim, units)
            for number in range(config.num_layers)
        ]
        self.reach: int | None = None  # It has no limit.
        self.state_shapes = {layer.name: (2, units) for layer in self.stacked}

    def call(
        self,
        features: tf.Tensor,
        line_starts: tf.Tensor | None,
        state: State,
        dropout_key: DropoutKey | None,
        dtype: str,
        attention_hook: AttentionHook | None = None,
    ) -> tuple[tf.Tensor, State]:
        """See `LanguageModel.call`. Only products use `dtype`."""
        goes_on = None
        if line_starts is not None:
            goes_on = tf.expand_dims(tf.cast(tf.transpose(~line_starts), tf.float32), -1)
        kept = {}
        for depth, layer in enumerate(self.stacked, 1):
            by_time = tf.cast(tf.transpose(features, [1, 0, 2]), dtype)
            by_time, kept[layer.name] = layer(by_time, goes_on=goes_on, state=state[layer.name])
            features = tf.transpose(by_time, [1, 0, 2])
            features = window_dropout(features, self._dropout, dropout_key, layer.name)
            features = attention_hook(depth, features) if attention_hook else features
        return features, kept
