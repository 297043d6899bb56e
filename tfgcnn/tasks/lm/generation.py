"""Continuing a prompt one token at a time, as TensorFlow ops."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.shortcuts import State
from tfgcnn.engine.text.vocabulary import END_ID, UNKNOWN_ID
from tfgcnn.tasks.lm.reader import Reader
from tfgcnn.tasks.lm.text import RunningText, ends_in_space

READING_LENGTH = 256  # A long text is read this many tokens at a time, to bound the memory.


class Sampling(NamedTuple):
    """Scalars. A `temperature` of 0 takes the likeliest token; a `top_k` of 0 sets no limit."""

    temperature: Any
    top_k: Any
    top_p: Any
    seed: Any


class Place(NamedTuple):
    """All that the next token depends on. Its size does not grow with the text.

    Attributes:
        state: the model's memory of the tokens before `token`, for one row.
        token: int32 [], the last token, which the model has yet to read.
        drawn, made: int32 [], how many tokens have been drawn, and how many of those added text.
        rest: string [], the end of the prompt that the next tokens must spell first.
        spaced: bool [], whether the text so far is empty or ends in white space.
    """

    state: State
    token: tf.Tensor
    drawn: tf.Tensor
    made: tf.Tensor
    rest: tf.Tensor
    spaced: tf.Tensor


class Generator:
    def __init__(self, reader: Reader, text: RunningText) -> None:
        self._reader, self._text = reader, text

    def begin(self, prompt: tf.Tensor) -> Place:
        """Reads a string [], as the start of a line, up to a word that may be unfinished."""
        ids, rest = self._text.prompt(prompt)
        ids = tf.concat([[END_ID], ids], 0)
        read = ids[:-1]

        def more(start: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
            window = tf.expand_dims(read[start : start + READING_LENGTH], 0)
            return start + READING_LENGTH, one_row(self._reader.read(window, state)[2], state)

        _, state = tf.while_loop(
            lambda start, _: start < tf.size(read), more, (0, self._reader.first_state(1))
        )
        none = tf.constant(0)
        return Place(state, ids[-1], none, none, rest, ends_in_space(prompt) | (rest != ""))

    def advance(self, place: Place, sampling: Sampling) -> tuple[Place, tf.Tensor]:
        """Returns the next place, and the string [] that its token adds to the text."""
        scores, state = self._reader.next_token(place.token, place.state)
        if self._text.kind == "subword":
            scores += tf.one_hot(UNKNOWN_ID, tf.size(scores), -np.inf, 0.0)
        allowed = tf.cond(
            place.rest == "",
            lambda: scores,
            lambda: tf.where(self._text.fitting(place.rest), scores, -np.inf),
        )
        token = draw(allowed, sampling, place.drawn)
        spelled = self._text.spelled(token, place.spaced)
        shared = tf.minimum(tf.strings.length(spelled), tf.strings.length(place.rest))
        added, rest = (tf.strings.substr(text, shared, -1) for text in (spelled, place.rest))
        counts = place.drawn + 1, place.made + tf.cast(added != "", tf.int32)
        return Place(one_row(state, place.state), token, *counts, rest, token == END_ID), added

    def whole(self, prompt: tf.Tensor, tokens: Any, sampling: Sampling) -> tf.Tensor:
        """Returns string [], the continuation alone."""

        def more(place: Place, pieces: tf.TensorArray) -> tuple[Place, tf.TensorArray]:
            after, piece = self.advance(place, sampling)
            return after, pieces.write(place.made, piece)

        pieces = tf.TensorArray(tf.string, tf.maximum(tokens, 0), element_shape=[])
        _, pieces = tf.while_loop(
            lambda place, _: place.made < tokens, more, (self.begin(prompt), pieces)
        )
        # Pieces that are single bytes may not add up to a character.
        text = tf.strings.reduce_join(pieces.stack())
        return tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="ignore")


def one_row(state: State, like: State) -> State:
    return {name: tf.ensure_shape(state[name], part.shape) for name, part in like.items()}


def draw(scores: tf.Tensor, sampling: Sampling, number: tf.Tensor) -> tf.Tensor:
    """Draws a text's token `number`, int32 [], from float32 [ids] log-probabilities."""
    size = tf.size(scores)
    top_k = tf.where(sampling.top_k > 0, tf.minimum(sampling.top_k, size), size)
    top_k = tf.where(sampling.temperature > 0, top_k, 1)
    scaled = (scores - tf.reduce_max(scores)) / tf.maximum(sampling.temperature, 1e-30)

    def likeliest() -> tuple[tf.Tensor, tf.Tensor]:
        ranked, ids = tf.math.top_k(scaled, top_k)
        # The token that takes the sum past top_p is kept too, so that there is always one.
        before = tf.cumsum(tf.nn.softmax(ranked), exclusive=True)
        kept = (before < sampling.top_p) | tf.equal(tf.range(top_k), 0)
        return tf.where(kept, ranked, -np.inf), ids

    # Sorting a large vocabulary costs more than the model does.
    limited = (top_k < size) | (sampling.top_p < 1)
    logits, ids = tf.cond(limited, likeliest, lambda: (scaled, tf.range(size)))
    key = tf.stack([tf.cast(sampling.seed, tf.int32), number])
    return ids[tf.random.stateless_categorical(tf.expand_dims(logits, 0), 1, key)[0, 0]]
