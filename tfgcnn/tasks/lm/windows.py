"""A corpus's ids to batches of windows. In each kind, an epoch has every token as a target once."""

import functools
import math

import numpy as np
import tensorflow as tf

from tfgcnn.engine.task import Batches, Tensors
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.tasks.lm.corpus_store import Encoded
from tfgcnn.tasks.lm.softmax import NO_TARGET


def cut_windows(ids: np.ndarray, places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Cuts windows from a corpus, which may be memory-mapped. Its first token follows an end mark.

    Args:
        ids: int32 [tokens].
        places: int64 [batch, 1 + time], of the token before each window, and of the window's own.

    Returns:
        The inputs, and the token that follows each: int32 [batch, time].
    """
    tokens = tf.numpy_function(lambda places: ids.take(places, mode="clip"), [places], tf.int32)
    tokens = tf.ensure_shape(tokens, places.shape)
    return tf.where(places[:, 1:] > 0, tokens[:, :-1], END_ID), tokens[:, 1:]


def places_of(starts: tf.Tensor, length: int) -> tf.Tensor:
    """Maps int64 [batch] to what `cut_windows` takes."""
    return tf.expand_dims(starts, 1) + tf.range(-1, length, dtype=tf.int64)


class Windows(Batches):
    """What a language model's batches share.

    A `plan` has three places for each window: its start, and the first and the end of the targets
    that count.

    Attributes:
        ids: int32 [tokens], the whole corpus.
        streams: the number of rows in every batch if each goes on in the next batch, or else 0.
        text: what they were cut from, if that is a whole text.
    """

    streams = 0
    text: Encoded | None = None

    def __init__(self, ids: np.ndarray, width: int) -> None:
        self.ids, self._width = ids, min(width, len(ids))
        self.spec = {name: tf.TensorSpec([None, None], tf.int32) for name in ("ids", "targets")}

    def cut(self, starts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return cut_windows(self.ids, places_of(starts, self._width))

    def load(self, plan: tf.Tensor, shard: slice) -> Tensors:
        starts, firsts, ends = tf.unstack(plan[shard], 3, axis=1)
        ids, targets = self.cut(starts)
        is_context = tf.sequence_mask(firsts - starts, self._width)
        counts = tf.sequence_mask(ends - starts, self._width) & ~is_context
        return {"ids": ids, "targets": tf.where(counts, targets, NO_TARGET)}


class ShuffledWindows(Windows):
    """For training a convolution. Each epoch cuts at a new offset, and wraps round the end."""

    def __init__(self, ids: np.ndarray, batch_size: int, length: int, seed: int) -> None:
        super().__init__(ids, length)
        windows = math.ceil(len(ids) / self._width)
        self._batch_size, self.per_epoch = batch_size, math.ceil(windows / batch_size)

        @functools.lru_cache(maxsize=1)
        def offset_and_order(epoch: int) -> tuple[int, np.ndarray]:
            random = np.random.RandomState([seed, epoch])
            return random.randint(len(ids)), random.permutation(windows)

        self._offset_and_order = offset_and_order

    def plan(self, step: int) -> np.ndarray:
        epoch, number = divmod(step, self.per_epoch)
        offset, order = self._offset_and_order(epoch)
        starts = offset + order[number * self._batch_size :][: self._batch_size] * self._width
        return np.stack([starts, starts, np.full_like(starts, offset + len(self.ids))], axis=1)

    def cut(self, starts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return cut_windows(self.ids, places_of(starts, self._width) % len(self.ids))


class OverlappingWindows(Windows):
    """For evaluating a convolution. A window first reads again the `reach` tokens before it."""

    def __init__(self, ids: np.ndarray, batch_size: int, length: int, reach: int) -> None:
        super().__init__(ids, reach + length)
        self._batch_size, self._length, self._reach = batch_size, length, reach
        self._firsts = range(0, len(ids), length)
        self.per_epoch = math.ceil(len(self._firsts) / batch_size)

    def plan(self, step: int) -> np.ndarray:
        firsts = np.array(self._firsts[step * self._batch_size :][: self._batch_size])
        ends = np.minimum(firsts + self._length, len(self.ids))
        return np.stack([np.maximum(firsts - self._reach, 0), firsts, ends], axis=1)


class Streams(Windows):
    """For a recurrent model: contiguous parts of the corpus, read side by side."""

    def __init__(self, ids: np.ndarray, streams: int, length: int) -> None:
        longest = math.ceil(len(ids) / streams)
        super().__init__(ids, min(length, longest))
        self.streams, self.per_epoch = streams, math.ceil(longest / self._width)
        self.spec = {**self.spec, "goes_on": tf.TensorSpec([None], tf.bool)}
        self._bounds = np.arange(streams + 1) * len(ids) // streams

    def plan(self, step: int) -> np.ndarray:
        firsts, ends = self._bounds[:-1], self._bounds[1:]
        return np.stack([firsts + step % self.per_epoch * self._width, firsts, ends], axis=1)

    def load(self, plan: tf.Tensor, shard: slice) -> Tensors:
        starts, firsts, _ = tf.unstack(plan[shard], 3, axis=1)
        return {**super().load(plan, shard), "goes_on": starts > firsts}
