"""The translator: an encoder, and a language model whose every layer attends to it.

With gated convolutions it follows Gehring et al. 2017 (arXiv 1705.03122).
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.causal import ENCODER, CausalStack, State
from tfgcnn.engine.layers.core import Layer, rows_of
from tfgcnn.engine.layers.dropout import DropoutKey, window_dropout
from tfgcnn.engine.layers.linear import Linear
from tfgcnn.engine.layers.lstm import TwoWayLSTM
from tfgcnn.engine.layers.norm import LayerNorm
from tfgcnn.engine.text.vocabulary import PADDING_ID
from tfgcnn.settings.catalog import TASKS, class_of
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.lm.model import LanguageModel, TokenVectors
from tfgcnn.tasks.lm.softmax import VECTOR_SPREAD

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
    def __init__(self, name: str, seed: int, channels: int) -> None:
        super().__init__(name, seed)
        self.norm = LayerNorm(f"{name}_norm", channels)
        self.query = Linear(f"{name}_query", seed, channels, channels)
        self.result = Linear(f"{name}_result", seed, channels, channels, gain=0.3)

    def call(self, features: tf.Tensor, memory: Memory, beams: tf.Tensor, dtype: str) -> tf.Tensor:
        """Maps float32 [batch * beams, time, channels] to the same. Beams share their memory."""
        batch, channels = tf.shape(memory.features)[0], features.shape[-1]
        queries = tf.cast(self.query(tf.cast(self.norm(features), dtype)), tf.float32)
        queries = tf.reshape(queries, [batch, beams * tf.shape(features)[1], channels])
        scores = tf.matmul(queries, memory.features, transpose_b=True) * channels**-0.5
        found = tf.matmul(tf.nn.softmax(scores + memory.hidden), memory.features)
        found = tf.reshape(found, [tf.shape(features)[0], tf.shape(features)[1], channels])
        return tf.cast(self.result(tf.cast(found, dtype)), tf.float32)


class GatedEncoder(Layer):
    def __init__(self, config: ModelConfig, seed: int) -> None:
        super().__init__(f"{ENCODER}body", seed)
        self.stack = CausalStack(config, seed, encodes=True)

    def call(
        self, vectors: tf.Tensor, lengths: tf.Tensor, dropout_key: DropoutKey | None, dtype: str
    ) -> tf.Tensor:
        # The padding is a line of its own, which no tap of the text reads.
        starts = tf.equal(tf.range(tf.shape(vectors)[1]), tf.expand_dims(lengths, 1))
        return self.stack(
            vectors, line_starts=starts, state={}, dropout_key=dropout_key, dtype=dtype
        )[0]


class RecurrentEncoder(Layer):
    def __init__(self, config: ModelConfig, seed: int) -> None:
        super().__init__(f"{ENCODER}body", seed)
        self._dropout, units = config.dropout, config.num_filters
        self.stacked = [
            TwoWayLSTM(f"{ENCODER}layer{n}", seed, 2 * units if n else config.embedding_dim, units)
            for n in range(config.num_layers)
        ]
        self.narrow = Linear(f"{ENCODER}narrow", seed, 2 * units, units)
        self.norm = LayerNorm(f"{ENCODER}last_norm", units)

    def call(
        self, vectors: tf.Tensor, lengths: tf.Tensor, dropout_key: DropoutKey | None, dtype: str
    ) -> tf.Tensor:
        for layer in self.stacked:
            vectors = layer(tf.cast(vectors, dtype), lengths)
            vectors = window_dropout(vectors, self._dropout, dropout_key, layer.name)
        return self.norm(tf.cast(self.narrow(tf.cast(vectors, dtype)), tf.float32))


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
            name = f"{ENCODER}embedding"
            self.embedding = TokenVectors(seed, source_ids, config.embedding_dim, name)
        self.encoder = class_of(TASKS["seq2seq"].models[config.model])(config, seed)
        self.decoder = LanguageModel(config, counts, False, seed, training_dtype)
        self._shares_vectors = not source_ids
        if self._shares_vectors:
            self.embedding = self.decoder.embedding
        self.attentions = [
            Attention(f"attention{number}", seed, config.num_filters)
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
            vectors = rows_of(self.embedding.table.value, ids)
        vectors = window_dropout(vectors, config.token_dropout, dropout_key, "source_tokens", True)
        vectors = window_dropout(_placed(vectors, 0), config.dropout, dropout_key, "source")
        features = self.encoder(
            vectors, lengths, dropout_key=dropout_key, dtype=self._dtype_under(dropout_key)
        )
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
        dtype, beams = self._dtype_under(dropout_key), tf.convert_to_tensor(beams)

        def attention_hook(depth: int, features: tf.Tensor) -> tf.Tensor:
            if not depth:
                return _placed(features, start)
            attention = self.attentions[depth - 1]
            found = attention(features, memory=memory, beams=beams, dtype=dtype)
            return features + window_dropout(
                found, self._config.dropout, dropout_key, attention.name
            )

        return self.decoder(
            ids, state=state, dropout_key=dropout_key, attention_hook=attention_hook
        )

    def _dtype_under(self, dropout_key: DropoutKey | None) -> str:
        return "float32" if dropout_key is None else self._training_dtype


def _placed(vectors: tf.Tensor, start: int | tf.Tensor) -> tf.Tensor:
    """Adds waves that tell the position (arXiv 1706.03762). Unlike a table, they have no end."""
    channels = np.arange(vectors.shape[-1])
    speeds = (_LONGEST_WAVE ** -(channels // 2 * 2 / len(channels))).astype(np.float32)
    places = tf.expand_dims(tf.cast(start + tf.range(tf.shape(vectors)[1]), tf.float32), 1)
    phases = (channels % 2 * np.pi / 2).astype(np.float32)
    return vectors + VECTOR_SPREAD * tf.sin(places * speeds + phases)
