"""A public language model as the trainer runs it: by shortcuts, with a state, and line by line."""

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import rows_of
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.layers.shortcuts import Hooks, Shortcuts, State, state_shapes
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.models.ngram_embedding import EARLIER_TOKENS, last_tokens
from tfgcnn.settings.catalog import TASKS, class_of
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.lm.softmax import target_losses

_EARLIER_IDS = "ngrams"  # The part of a state that holds the last tokens.


class LanguageModel(keras.Model):
    """
    Attributes:
        network: the model from `tfgcnn.models`, which has all the weights.
        reach: how many earlier tokens can change a prediction, or None if there is no limit.
        channels: those of the features.
    """

    def __init__(
        self,
        config: ModelConfig,
        counts: np.ndarray,
        by_line: bool,
        seed: int = 0,
        training_dtype: str = "float32",
        in_halves: bool = False,
        ngrams: np.ndarray | None = None,
    ) -> None:
        """`counts` says how often each id occurs. If `by_line`, an end mark clears the memory.

        `in_halves` trains a convolution on each half of a batch apart. That changes only the
        rounding, and gives two cores a chain of ops each. `ngrams` are the keys of those that have
        a vector. The neural cache is no part of training, and is added by a `Reader`.
        """
        super().__init__(name="language_model", dtype="float32", autocast=False)
        self._by_line, self._in_halves = by_line, in_halves
        self._training_dtype = training_dtype
        row = TASKS["lm"].models[config.model]
        rows = 0 if ngrams is None else len(ngrams)
        self.network = class_of(row).from_flags(
            config, vocab_size=len(counts), seed=seed, ngram_embeddings=rows > 0, ngram_rows=rows,
            neural_cache=False,
        )  # fmt: skip
        self.network.softmax.start_as_unigram_model(counts)
        self._state_shapes = dict(state_shapes(self.network.body))
        if rows:
            self.network.ngrams.keep_only(ngrams)
            self._state_shapes[_EARLIER_IDS] = EARLIER_TOKENS, 1
        remembered = sum(positions for positions, _ in self._state_shapes.values())
        self.reach = remembered if row.convolutional else None
        self.channels = config.embedding_dim if config.tie_embeddings else config.num_filters
        self.built = True

    def first_state(self, rows: int | tf.Tensor) -> State:
        """The state before any token."""
        return {name: tf.zeros([rows, *shape]) for name, shape in self._state_shapes.items()}

    def call(
        self,
        ids: tf.Tensor,
        state: State,
        dropout_key: DropoutKey | None = None,
        hooks: Hooks | None = None,
        text_starts: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, State]:
        """Reads a window.

        Args:
            ids: int32 [batch, time], where time is at least 1. Padding at the end may be any id.
            state: float32 [batch, ...] arrays, from `first_state` or the window before. A model of
                limited reach also takes none, and then gives none.
            dropout_key: given in training only. Without it there is no dropout, and all is float32.
            hooks: make this the decoder of a translator. They rule out `in_halves`.
            text_starts: bool [batch, time], outside training: where to clear the memory.

        Returns:
            float [batch, time, channels], which predicts each next token, and the next state.
        """
        if not (self._in_halves and dropout_key is not None and not state):
            return self._read(ids, state, dropout_key, hooks, text_starts)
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
        hooks: Hooks | None = None,
        text_starts: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, State]:
        line_starts = self.line_starts(ids, text_starts)
        run = Shortcuts(dropout_key, self._training_dtype, line_starts, state, hooks)
        vectors = self.vectors(ids)
        if self.network.ngrams is not None:
            earlier = None
            if state:
                earlier = tf.cast(state[_EARLIER_IDS][:, :, 0], tf.int32)
                latest = last_tokens(ids, earlier, line_starts)[:, -1, -EARLIER_TOKENS:]
                run.next_state[_EARLIER_IDS] = tf.expand_dims(tf.cast(latest, tf.float32), -1)
            vectors += self.network.ngrams(ids, earlier=earlier, starts=line_starts, gather=rows_of)
        features = self.network.read(vectors, run)
        return tf.cast(features, run.dtype), run.next_state

    def line_starts(self, ids: tf.Tensor, text_starts: tf.Tensor | None) -> tf.Tensor | None:
        """Where the memory is cleared. Every text starts with an end mark."""
        return tf.equal(ids, END_ID) if self._by_line else text_starts

    def vectors(self, ids: tf.Tensor) -> tf.Tensor:
        tied = self.network.tied_vectors()
        if tied is None:
            return rows_of(self.network.embedding.embeddings.value, ids)
        # Once a table has been read by rows, TensorFlow copies it whenever it is read whole.
        return tf.gather(tied, ids)

    def losses(self, features: tf.Tensor, targets: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Scores int32 [batch, time] targets: float32 [batch, time], and zero at NO_TARGET."""
        softmax, tied = self.network.softmax, self.network.tied_vectors()
        flat = tf.reshape(features, [-1, features.shape[-1]])
        losses = target_losses(softmax, flat, tf.reshape(targets, [-1]), tied, training)
        return tf.reshape(losses, tf.shape(targets))

    def log_probabilities(self, features: tf.Tensor) -> tf.Tensor:
        """Maps float32 [positions, channels] to float32 [positions, ids]."""
        return self.network.softmax(features, tied=self.network.tied_vectors())
