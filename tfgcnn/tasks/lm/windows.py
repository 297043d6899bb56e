"""A corpus's ids to batches of windows. In each kind, an epoch has every token as a target once."""

import abc
import functools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.tasks.lm.corpus_store import Encoded
from tfgcnn.tasks.lm.softmax import NO_TARGET


class Windows(abc.ABC):
    """What a language model's `Batches` share.

    Attributes:
        streams: the number of rows in every batch if each goes on in the next batch, or else 0.
        text: what they were cut from, if that is a whole text.
    """

    per_epoch: int
    streams = 0
    text: Encoded | None = None

    def __init__(self, ids: np.ndarray) -> None:
        self._ids = ids
        self.spec = {name: tf.TensorSpec([None, None], tf.int32) for name in ("ids", "targets")}

    @abc.abstractmethod
    def __call__(self, step: int, shard: slice = slice(None)) -> Mapping[str, np.ndarray]: ...

    @abc.abstractmethod
    def size(self, step: int) -> int: ...

    def _batch(self, places: np.ndarray, scored: np.ndarray) -> dict[str, np.ndarray]:
        """Predicts the tokens at `places` where `scored`. The first follows an end mark."""
        inputs = np.where(places > 0, self._ids.take(places - 1, mode="clip"), END_ID)
        return {
            "ids": inputs,
            "targets": np.where(scored, self._ids.take(places, mode="clip"), NO_TARGET),
        }


class ShuffledWindows(Windows):
    """For training a convolution. Each epoch cuts at a new offset, and wraps round the end."""

    def __init__(self, ids: np.ndarray, batch_size: int, length: int, seed: int) -> None:
        super().__init__(ids)
        self._batch_size, self._length = batch_size, min(length, len(ids))
        self._windows = windows = -(-len(ids) // self._length)
        self.per_epoch = -(-windows // batch_size)

        @functools.lru_cache(maxsize=1)
        def plan(epoch: int) -> tuple[int, np.ndarray]:
            random = np.random.RandomState([seed, epoch])
            return random.randint(len(ids)), random.permutation(windows)

        self._plan = plan

    def size(self, step: int) -> int:
        return min(self._batch_size, self._windows - step % self.per_epoch * self._batch_size)

    def __call__(self, step: int, shard: slice = slice(None)) -> Mapping[str, np.ndarray]:
        epoch, number = divmod(step, self.per_epoch)
        offset, order = self._plan(epoch)
        rows = order[number * self._batch_size :][: self._batch_size][shard]
        places = rows[:, None] * self._length + np.arange(self._length)
        return self._batch((places + offset) % len(self._ids), places < len(self._ids))


class OverlappingWindows(Windows):
    """For evaluating a convolution. A window first reads again the `reach` tokens before it."""

    def __init__(self, ids: np.ndarray, batch_size: int, length: int, reach: int) -> None:
        super().__init__(ids)
        self._batch_size, self._length, self._reach = batch_size, min(length, len(ids)), reach
        self._starts = range(0, len(ids), self._length)
        self.per_epoch = -(-len(self._starts) // batch_size)

    def size(self, step: int) -> int:
        return min(self._batch_size, len(self._starts) - step * self._batch_size)

    def __call__(self, step: int, shard: slice = slice(None)) -> Mapping[str, np.ndarray]:
        starts = np.array(self._starts[step * self._batch_size :][: self._batch_size])[shard, None]
        width = min(self._reach + self._length, len(self._ids))
        places = np.maximum(starts - self._reach, 0) + np.arange(width)
        ends = np.minimum(starts + self._length, len(self._ids))
        return self._batch(places, (starts <= places) & (places < ends))


class Streams(Windows):
    """For a recurrent model: contiguous parts of the corpus, read side by side."""

    def __init__(self, ids: np.ndarray, streams: int, length: int) -> None:
        super().__init__(ids)
        self.streams = streams
        self.spec["goes_on"] = tf.TensorSpec([None], tf.bool)
        self._bounds = (np.arange(streams + 1) * len(ids) // streams)[:, None]
        longest = -(-len(ids) // streams)
        self._length = min(length, longest)
        self.per_epoch = -(-longest // self._length)

    def size(self, step: int) -> int:
        return self.streams

    def __call__(self, step: int, shard: slice = slice(None)) -> Mapping[str, np.ndarray]:
        number = step % self.per_epoch
        places = self._bounds[:-1][shard] + number * self._length + np.arange(self._length)
        batch = self._batch(places, places < self._bounds[1:][shard])
        return {**batch, "goes_on": np.full(len(places), number > 0)}
