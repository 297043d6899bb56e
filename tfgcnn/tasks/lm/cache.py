"""A shortcut for the neural cache: its memory goes on from window to window, and ends at a line."""

from typing import NamedTuple

import tensorflow as tf

from tfgcnn.engine.layers.shortcuts import State
from tfgcnn.models import neural_cache
from tfgcnn.models.neural_cache import CacheSettings, unit_length, vote_weights

_FEATURES, _IDS = "cache.features", "cache.ids"  # Its parts of a state.
_EMPTY = -1
_POSITIONS_AT_ONCE = 128


def empty_state(rows: int | tf.Tensor, channels: int, most_tokens: tf.Tensor | None) -> State:
    """It has room for the cache's window, or for `most_tokens` if that is less.

    An id is stored plus one, so that a state of zeros is empty.
    """
    room = neural_cache.WINDOW
    if most_tokens is not None:
        room = tf.minimum(room, most_tokens)
    return {_FEATURES: tf.zeros([rows, room, channels]), _IDS: tf.zeros([rows, room, 1])}


class _Votes(NamedTuple):
    """`vote_weights` for a block of positions, as three factors. That saves passes over the first.

    Attributes:
        weights: float32 [batch, positions, voters].
        by_position, by_voter: float32 [positions] and [voters].
        tokens: int32 [batch, 1, voters], what each one votes for.
    """

    weights: tf.Tensor
    by_position: tf.Tensor
    by_voter: tf.Tensor
    tokens: tf.Tensor

    def summed(self, weights: tf.Tensor | None = None) -> tf.Tensor:
        """Float32 [batch, positions], of all the votes or of those `weights`."""
        weights = self.weights if weights is None else weights
        return tf.linalg.matvec(weights, self.by_voter) * self.by_position


class Memory(NamedTuple):
    """The positions that a state remembers, and then those of a window.

    Attributes:
        features: float32 [batch, places, channels], each of length 1.
        ids: int32 [batch, places], the inputs.
        oldest: int32 [batch, time]. For each position of the window, the first place that votes.
    """

    features: tf.Tensor
    ids: tf.Tensor
    oldest: tf.Tensor

    @classmethod
    def of(
        cls, state: State, features: tf.Tensor, ids: tf.Tensor, starts: tf.Tensor | None
    ) -> "Memory":
        """Nothing from before one of the `starts`, bool [batch, time], votes after it."""
        earlier = tf.cast(state[_IDS][:, :, 0], tf.int32) - 1
        empty = tf.math.count_nonzero(tf.equal(earlier, _EMPTY), 1, keepdims=True, dtype=tf.int32)
        places = tf.shape(earlier)[1] + tf.range(tf.shape(ids)[1])
        oldest = tf.maximum(empty, places - neural_cache.WINDOW)
        if starts is not None:
            oldest = tf.maximum(oldest, _latest(tf.where(starts, places, 0)))
        return cls(
            tf.concat([state[_FEATURES], unit_length(features)], axis=1),
            tf.concat([earlier, ids], axis=1),
            oldest,
        )

    def next_state(self, state: State) -> State:
        """It has the shapes of the `state` that this was made of."""
        time = tf.shape(self.oldest)[1]
        is_kept = tf.range(time, tf.shape(self.ids)[1]) >= self.oldest[:, -1:]
        ids = tf.where(is_kept, self.ids[:, time:], _EMPTY)
        parts = {
            _FEATURES: self.features[:, time:],
            _IDS: tf.expand_dims(tf.cast(ids + 1, tf.float32), -1),
        }
        return {name: tf.ensure_shape(part, state[name].shape) for name, part in parts.items()}

    def votes_for(self, targets: tf.Tensor, settings: CacheSettings) -> tuple[tf.Tensor, tf.Tensor]:
        """Float32 [batch, time] twice: the votes for the window's targets, and for all tokens."""

        def more(number: tf.Tensor, found: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            start = number * _POSITIONS_AT_ONCE
            end = tf.minimum(start + _POSITIONS_AT_ONCE, time)
            votes = self._votes(start, end, settings)
            is_target = tf.equal(tf.expand_dims(targets[:, start:end], 2), votes.tokens)
            sums = [votes.summed(tf.where(is_target, votes.weights, 0.0)), votes.summed()]
            return number + 1, found.write(number, tf.transpose(tf.stack(sums)))

        time = tf.shape(targets)[1]
        blocks = -(-time // _POSITIONS_AT_ONCE)
        found = tf.TensorArray(tf.float32, blocks, element_shape=[None, None, 2], infer_shape=False)
        _, found = tf.while_loop(lambda n, _: n < blocks, more, (0, found), parallel_iterations=1)
        votes, total = tf.unstack(tf.transpose(found.concat()), 2)
        return votes, total

    def last_votes(self, vocab_size: int, settings: CacheSettings) -> tf.Tensor:
        """Float32 [ids]: each token's votes at the last position of the only row."""
        time = tf.shape(self.oldest)[1]
        votes = self._votes(time - 1, time, settings)
        weights = votes.weights[0, 0] * votes.by_voter * votes.by_position
        return tf.math.unsorted_segment_sum(weights, votes.tokens[0, 0], vocab_size)

    def _votes(self, start: tf.Tensor, end: tf.Tensor, settings: CacheSettings) -> _Votes:
        """The voters are only those that some position can see, so a short line costs little."""
        oldest = self.oldest[:, start:end]
        remembered = tf.shape(self.ids)[1] - tf.shape(self.oldest)[1]
        start, end = start + remembered, end + remembered
        first = tf.minimum(tf.reduce_min(oldest), start)
        positions, voters = tf.range(start, end), tf.range(first, end - 1)
        queries = self.features[:, start:end] * settings.sharpness
        likeness = tf.matmul(queries, self.features[:, first : end - 1], transpose_b=True)
        is_seen = (voters < tf.expand_dims(positions, 1)) & (voters >= tf.expand_dims(oldest, 2))
        return _Votes(
            weights=tf.where(is_seen, tf.exp(likeness), 0.0),
            by_position=vote_weights(0.0, positions - start, settings),
            by_voter=tf.exp(tf.cast(voters - start, tf.float32) / neural_cache.FADING),
            tokens=tf.expand_dims(self.ids[:, first + 1 : end], 1),
        )


def _latest(marks: tf.Tensor) -> tf.Tensor:
    """Fills each zero of int32 [batch, time] with the last mark before it in its row, if any."""
    time = tf.shape(marks)[1]
    rows = tf.expand_dims(tf.range(tf.shape(marks)[0]), 1)
    runs = tf.cumsum(tf.sign(marks), axis=1) + rows * (time + 1)
    return tf.gather(tf.math.unsorted_segment_sum(marks, runs, tf.size(rows) * (time + 1)), runs)
