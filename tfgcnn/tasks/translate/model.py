"""The translator: an encoder, and a language model whose every layer attends to it.

With gated convolutions it follows Gehring et al. 2017 (arXiv 1705.03122).
"""

import functools
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.core import Layer, rows_of
from tfgcnn.engine.layers.dropout import DropoutKey, window_dropout
from tfgcnn.engine.layers.lstm_loop import read_both_ways
from tfgcnn.engine.layers.shortcuts import Shortcuts, State
from tfgcnn.engine.text.vocabulary import PADDING_ID
from tfgcnn.models.adaptive_softmax import VECTOR_SPREAD
from tfgcnn.models.gated_lm import gated_stack
from tfgcnn.models.language_model import token_vectors
from tfgcnn.settings.catalog import TASKS, class_of
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.lm.model import LanguageModel

_ENCODER = "encoder_"  # Starts the names of the encoder's layers.
_LONGEST_WAVE = 1000.0


class Memory(NamedTuple):
    """An encoded batch of sources.

    Attributes:
        features: float32 [batch, time, channels].
        hidden: float32 [batch, 1, time], minus infinity at padding and otherwise zero.
    """

    features: tf.Tensor
    hidden: tf.Tensor


class Attention(Layer):
    def __init__(self, name: str, seed: int, channels: int, dropout: float) -> None:
        super().__init__(name, seed)
        [self.norm] = stock.built([stock.layer_norm(f"{name}_norm")], channels)
        self.query = stock.dense(f"{name}_query", seed, channels, channels)
        self.result = stock.dense(f"{name}_result", seed, channels, channels, gain=0.3)
        self.dropout = stock.dropout(name, dropout)

    def call(
        self, features: tf.Tensor, memory: Memory, beams: tf.Tensor, run: Shortcuts
    ) -> tf.Tensor:
        """Adds what it finds to float32 [batch * beams, time, channels]. Beams share a memory."""
        batch, channels = tf.shape(memory.features)[0], features.shape[-1]
        queries = run(self.query, run(self.norm, features))
        queries = tf.reshape(queries, [batch, beams * tf.shape(features)[1], channels])
        scores = tf.matmul(queries, memory.features, transpose_b=True) * channels**-0.5
        found = tf.matmul(tf.nn.softmax(scores + memory.hidden), memory.features)
        found = tf.reshape(found, [tf.shape(features)[0], tf.shape(features)[1], channels])
        return features + run(self.dropout, run(self.result, found))


class GatedEncoder(Layer):
    """The decoder's blocks, but with centred windows."""

    def __init__(self, config: ModelConfig, seed: int) -> None:
        super().__init__(f"{_ENCODER}body", seed)
        stack = gated_stack(config, seed, padding="same", prefix=_ENCODER)
        self.stack = stock.built(stack, config.embedding_dim)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, run: Shortcuts) -> tf.Tensor:
        for layer in self.stack:
            features = run(layer, features)
        return features


class RecurrentEncoder(Layer):
    def __init__(self, config: ModelConfig, seed: int) -> None:
        super().__init__(f"{_ENCODER}body", seed)
        units = config.num_filters
        names = [f"{_ENCODER}layer{depth}" for depth in range(config.num_layers)]
        lstms = [stock.two_way_lstm(name, seed, units) for name in names]
        self.lstms = stock.built(lstms, config.embedding_dim)
        self.dropouts = [stock.dropout(name, config.dropout) for name in names]
        self.narrow = stock.dense(f"{_ENCODER}narrow", seed, 2 * units, units)
        [self.norm] = stock.built([stock.layer_norm(f"{_ENCODER}last_norm")], units)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, run: Shortcuts) -> tf.Tensor:
        for lstm, dropout in zip(self.lstms, self.dropouts, strict=True):
            features = read_both_ways(lstm, tf.cast(features, run.dtype), lengths, run.training)
            features = run(dropout, features)
        return run(self.norm, run(self.narrow, features))


class Translator(keras.Model):
    def __init__(
        self,
        config: ModelConfig,
        source_ids: int | None,
        counts: np.ndarray,
        seed: int = 0,
        training_dtype: str = "float32",
    ) -> None:
        """`counts` says how often each of the targets' ids occurs.

        With no `source_ids`, the sources have the targets' ids, and their vectors.
        """
        super().__init__(name="translator", dtype="float32", autocast=False)
        self._config, self._training_dtype = config, training_dtype
        if source_ids:
            name = f"{_ENCODER}embedding"
            self.embedding = token_vectors(name, seed, source_ids, config.embedding_dim)
        self.encoder = class_of(TASKS["seq2seq"].models[config.model])(config, seed)
        self.decoder = LanguageModel(config, counts, False, seed, training_dtype)
        self._shares_vectors = not source_ids
        if self._shares_vectors:
            self.embedding = self.decoder.network.embedding
        self.attentions: list[keras.Layer] = [
            Attention(f"attention{number}", seed, config.num_filters, config.dropout)
            for number in range(config.num_layers)
        ]
        self.built = True

    def encode(self, ids: tf.Tensor, dropout_key: DropoutKey | None = None) -> Memory:
        """Takes int32 [batch, time], padded at the end. Either axis may be empty."""
        config = self._config
        # One position of padding is read, as an end mark, so even an empty source has a memory.
        lengths = tf.math.count_nonzero(ids - PADDING_ID, axis=1, dtype=tf.int32) + 1
        ids = tf.pad(ids, [[0, 0], [0, 1]], constant_values=PADDING_ID)
        if self._shares_vectors:
            vectors = self.decoder.vectors(ids)
        else:
            vectors = rows_of(self.embedding.embeddings.value, ids)
        vectors = window_dropout(vectors, config.token_dropout, dropout_key, "source_tokens", True)
        vectors = window_dropout(_placed(vectors, 0), config.dropout, dropout_key, "source")
        # The padding is a line of its own, which no tap of the text reads.
        padding_starts = tf.equal(tf.range(tf.shape(ids)[1]), tf.expand_dims(lengths, 1))
        run = Shortcuts(dropout_key, self._training_dtype, padding_starts)
        features = self.encoder(vectors, lengths, run=run)
        real = tf.expand_dims(tf.sequence_mask(lengths, tf.shape(ids)[1]), 1)
        return Memory(features, tf.where(real, 0.0, -np.inf))

    def decode(
        self,
        ids: tf.Tensor,
        memory: Memory,
        state: State,
        dropout_key: DropoutKey | None = None,
        start: int | tf.Tensor = 0,
        beams: int | tf.Tensor = 1,
    ) -> tuple[tf.Tensor, State]:
        """As `LanguageModel.call`, for `beams` rows a source, from position `start` of each."""
        run, beams = Shortcuts(dropout_key, self._training_dtype), tf.convert_to_tensor(beams)
        network = self.decoder.network
        hooks = {
            name: functools.partial(attention, memory=memory, beams=beams, run=run)
            for name, attention in zip(network.block_ends, self.attentions, strict=True)
        }
        token_dropout = network.body[0]
        hooks[token_dropout.name] = functools.partial(_placed, start=start)
        return self.decoder(ids, state=state, dropout_key=dropout_key, hooks=hooks)


def _placed(vectors: tf.Tensor, start: int | tf.Tensor) -> tf.Tensor:
    """Adds waves that tell the position (arXiv 1706.03762). Unlike a table, they have no end."""
    channels = np.arange(vectors.shape[-1])
    speeds = (_LONGEST_WAVE ** -(channels // 2 * 2 / len(channels))).astype(np.float32)
    places = tf.expand_dims(tf.cast(start + tf.range(tf.shape(vectors)[1]), tf.float32), 1)
    phases = (channels % 2 * np.pi / 2).astype(np.float32)
    return vectors + VECTOR_SPREAD * tf.sin(places * speeds + phases)
