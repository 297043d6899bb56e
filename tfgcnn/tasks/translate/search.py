"""Beam search over a batch, as TensorFlow ops. With one beam it is greedy."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.shortcuts import State
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.tasks.translate.model import Translator


class Found(NamedTuple):
    """Each source's best output.

    Attributes:
        ids: int32 [batch, time], padded with end marks.
        log_probability: float32 [batch], with that of the end mark, if it ended.
        hit_limit: bool [batch], true if it was stopped before its end.
    """

    ids: tf.Tensor
    log_probability: tf.Tensor
    hit_limit: tf.Tensor


class _Beams(NamedTuple):
    """`ids` is [batch, beams, 1 + steps]; `sums` and `ended` are [batch, beams]."""

    ids: tf.Tensor
    sums: tf.Tensor
    ended: tf.Tensor


class _Open(NamedTuple):
    """The sources with a beam that has not ended: their rows, and a row of state for each beam."""

    rows: tf.Tensor
    state: State


def search(model: Translator, source: tf.Tensor, beams: Any, limit: Any) -> Found:
    """Finds outputs of at most `limit` tokens, an end mark included, for int32 [batch, time].

    An output that has ended keeps its place and its score until a better one takes it. A source
    leaves the search when its beams have all ended, whatever the others still need.
    """
    memory, batch = model.encode(source), tf.shape(source)[0]
    size = model.decoder.network.vocab_size
    only_the_end = tf.one_hot(END_ID, size, 0.0, -np.inf)

    def advance(step: tf.Tensor, every: _Beams, going: _Open) -> tuple[tf.Tensor, _Beams, _Open]:
        now, open_memory = tf.nest.map_structure(
            lambda x: tf.gather(x, going.rows), (every, memory)
        )
        last = tf.reshape(now.ids[:, :, -1], [-1, 1])
        features, state = model.decode(last, open_memory, going.state, start=step, beams=beams)
        scores = model.decoder.log_probabilities(tf.squeeze(features, 1))
        scores = tf.where(tf.reshape(now.ended, [-1, 1]), only_the_end, scores)
        scores = tf.reshape(scores + tf.reshape(now.sums, [-1, 1]), [-1, beams * size])
        sums, places = tf.math.top_k(scores, beams)
        # With more beams than possible outputs, some are impossible.
        parents, tokens = places // size, tf.where(tf.math.is_finite(sums), places % size, END_ID)
        ids = tf.concat([tf.gather(now.ids, parents, batch_dims=1), tf.expand_dims(tokens, 2)], 2)
        now = _Beams(ids, sums, tf.equal(tokens, END_ID))
        every = every._replace(ids=tf.pad(every.ids, [[0, 0], [0, 0], [0, 1]], "CONSTANT", END_ID))
        rows = tf.expand_dims(going.rows, 1)
        every = _Beams(*map(tf.tensor_scatter_nd_update, every, [rows] * len(now), now))
        kept = tf.cast(tf.where(~tf.reduce_all(now.ended, axis=1)), tf.int32)
        heirs = tf.reshape(kept * beams + tf.gather_nd(parents, kept), [-1])
        state = {name: tf.gather(part, heirs) for name, part in state.items()}
        return step + 1, every, _Open(tf.gather_nd(going.rows, kept), state)

    first = _Beams(
        ids=tf.fill([batch, beams, 1], END_ID),
        sums=tf.one_hot(tf.zeros([batch], tf.int32), beams, 0.0, -np.inf),
        ended=tf.zeros([batch, beams], tf.bool),
    )
    going = _Open(tf.range(batch), model.decoder.first_state(batch * beams))
    shapes = (
        tf.TensorShape([]),
        _Beams(*(tf.TensorShape([None] * part.shape.rank) for part in first)),
        tf.nest.map_structure(lambda part: tf.TensorShape([None, *part.shape[1:]]), going),
    )
    _, last, _ = tf.while_loop(
        lambda step, _, going: (step < limit) & (tf.size(going.rows) > 0),
        advance,
        (tf.constant(0), first, going),
        shape_invariants=shapes,
        parallel_iterations=1,
    )
    return _best(last)


def _best(last: _Beams) -> Found:
    """Goes by the mean over an output's tokens, since the sum would favour short ones."""
    tokens = tf.math.count_nonzero(last.ids - END_ID, axis=2, dtype=tf.float32)
    means = last.sums / tf.maximum(tokens + tf.cast(last.ended, tf.float32), 1)
    best = tf.argmax(means, axis=1)
    ids, sums, ended = (tf.gather(part, best, batch_dims=1) for part in last)
    return Found(ids[:, 1:], sums, ~ended)
