"""The language model: token vectors, a body that reads left to right, and an adaptive softmax."""

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.causal import AttentionHook, State
from tfgcnn.engine.layers.core import Layer, rows_of
from tfgcnn.engine.layers.dropout import DropoutKey, window_dropout
from tfgcnn.engine.layers.linear import Linear
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.settings.catalog import TASKS, class_of
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.lm.softmax import VECTOR_SPREAD, AdaptiveSoftmax


class TokenVectors(Layer):
    def __init__(self, seed: int, ids: int, channels: int, name: str = "embedding") -> None:
        super().__init__(name, seed)
        self.table = self._weight("table", self._random.normal(0, VECTOR_SPREAD, (ids, channels)))


class LanguageModel(keras.Model):
    def __init__(
        self,
        config: ModelConfig,
        counts: np.ndarray,
        by_line: bool,
        seed: int = 0,
        training_dtype: str = "float32",
        in_halves: bool = False,
    ) -> None:
        """`counts` says how often each id occurs. If `by_line`, an end mark clears the memory.

        `in_halves` trains a convolution on each half of a batch apart. That changes only the
        rounding, and gives two cores a chain of ops each.
        """
        super().__init__(name=config.model, dtype="float32", autocast=False)
        self._config = config
        self._by_line, self._in_halves = by_line, in_halves
        self._training_dtype = training_dtype
        self.embedding = TokenVectors(seed, len(counts), config.embedding_dim)
        self.body = class_of(TASKS["lm"].models[config.model])(config, seed)
        tied = config.tie_embeddings
        channels = config.embedding_dim if tied else config.num_filters
        self.projection = None
        if channels != config.num_filters:
            self.projection = Linear("projection", seed, config.num_filters, channels)
        self.softmax = AdaptiveSoftmax(seed, channels, counts, config.adaptive_cutoffs, tied)
        self.built = True

    def first_state(self, rows: int | tf.Tensor) -> State:
        """The state before any token."""
        return {name: tf.zeros([rows, *shape]) for name, shape in self.body.state_shapes.items()}

    def call(
        self,
        ids: tf.Tensor,
        state: State,
        dropout_key: DropoutKey | None = None,
        attention_hook: AttentionHook | None = None,
        text_starts: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, State]:
        """Reads a window.

        Args:
            ids: int32 [batch, time], where time is at least 1. Padding at the end may be any id.
            state: float32 [batch, ...] arrays, from `first_state` or the window before. A body of
                limited reach also takes none, and then gives none.
            dropout_key: given in training only. Without it there is no dropout, and all is float32.
            attention_hook: makes this the decoder of a translator. It rules out `in_halves`.
            text_starts: bool [batch, time], outside training: where to clear the memory.

        Returns:
            float [batch, time, channels], which predicts each next token, and the next state.
        """
        if not (self._in_halves and dropout_key is not None and not state):
            return self._read(ids, state, dropout_key, attention_hook, text_starts)
        half = tf.shape(ids)[0] // 2
        first, _ = self._read(ids[:half], state, dropout_key)
        second, _ = self._read(
            ids[half:], state, dropout_key._replace(first_row=dropout_key.first_row + half)
        )
        return tf.concat([first, second], axis=0), state

    def _read(
        self,
        ids: tf.Tensor,
        state: State,
        dropout_key: DropoutKey | None,
        attention_hook: AttentionHook | None = None,
        text_starts: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, State]:
        config = self._config
        dtype = "float32" if dropout_key is None else self._training_dtype
        vectors = window_dropout(
            self.vectors(ids), config.token_dropout, dropout_key, "tokens", whole_tokens=True
        )
        vectors = attention_hook(0, vectors) if attention_hook else vectors
        vectors = window_dropout(vectors, config.dropout, dropout_key, "embedding")
        # Every text starts with an end mark.
        line_starts = tf.equal(ids, END_ID) if self._by_line else text_starts
        features, state = self.body(
            vectors,
            line_starts=line_starts,
            state=state,
            dropout_key=dropout_key,
            dtype=dtype,
            attention_hook=attention_hook,
        )
        features = tf.cast(features, dtype)
        return features if self.projection is None else self.projection(features), state

    def vectors(self, ids: tf.Tensor) -> tf.Tensor:
        tied = self._tied()
        # Once a table has been read by rows, TensorFlow copies it whenever it is read whole.
        return rows_of(self.embedding.table.value, ids) if tied is None else tf.gather(tied, ids)

    def losses(self, features: tf.Tensor, targets: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Scores int32 [batch, time] targets: float32 [batch, time], and zero at NO_TARGET."""
        flat = tf.reshape(features, [-1, features.shape[-1]])
        losses = self.softmax.losses(flat, tf.reshape(targets, [-1]), self._tied(), training)
        return tf.reshape(losses, tf.shape(targets))

    def log_probabilities(self, features: tf.Tensor) -> tf.Tensor:
        """Maps float32 [positions, channels] to float32 [positions, ids]."""
        return self.softmax.log_probabilities(features, self._tied())

    def _tied(self) -> tf.Tensor | None:
        return tf.identity(self.embedding.table.value) if self._config.tie_embeddings else None
