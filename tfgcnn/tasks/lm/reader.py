"""Reading text with a trained language model, and with its neural cache if it has one."""

from typing import NamedTuple

import tensorflow as tf

from tfgcnn.engine.layers.shortcuts import State
from tfgcnn.models.neural_cache import CacheSettings, with_votes
from tfgcnn.tasks.lm.cache import Memory, empty_state
from tfgcnn.tasks.lm.model import LanguageModel
from tfgcnn.tasks.lm.softmax import NO_TARGET


class Losses(NamedTuple):
    """Minus the log-probabilities, with the cache and by the network alone."""

    cached: tf.Tensor
    alone: tf.Tensor


class Reader(NamedTuple):
    """Its methods take what `LanguageModel.call` does. A state includes the cache's memory."""

    model: LanguageModel
    cache: CacheSettings | None = None

    def first_state(self, rows: int | tf.Tensor, most_tokens: tf.Tensor | None = None) -> State:
        """`most_tokens`, if known, is how many will be read before the last window."""
        state = self.model.first_state(rows)
        if not self.cache:
            return state
        return {**state, **empty_state(rows, self.model.channels, most_tokens)}

    def read(
        self, ids: tf.Tensor, state: State, text_starts: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, Memory | None, State]:
        """Returns the features, what the cache sees, and the next state."""
        features, after = self.model(ids, state=state, text_starts=text_starts)
        if not self.cache:
            return features, None, after
        memory = Memory.of(state, features, ids, self.model.line_starts(ids, text_starts))
        return features, memory, {**after, **memory.next_state(state)}

    def losses(
        self, ids: tf.Tensor, targets: tf.Tensor, state: State, text_starts: tf.Tensor | None = None
    ) -> tuple[Losses, State]:
        """Each loss is float32 [batch, time], and zero at NO_TARGET."""
        features, memory, state = self.read(ids, state, text_starts)
        alone = self.model.losses(features, targets)
        if not (memory and self.cache):
            return Losses(alone, alone), state
        cached = -with_votes(-alone, *memory.votes_for(targets, self.cache))
        return Losses(tf.where(tf.equal(targets, NO_TARGET), 0.0, cached), alone), state

    def next_token(self, token: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        """Reads int32 [] in the only row, and gives float32 [ids] log-probabilities."""
        features, memory, state = self.read(tf.reshape(token, [1, 1]), state)
        scores = self.model.log_probabilities(features[0])[0]
        if not (memory and self.cache):
            return scores, state
        votes = memory.last_votes(scores.shape[0], self.cache)
        return with_votes(scores, votes, tf.reduce_sum(votes)), state
