"""Rows of a token store to padded batches of similar length."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import tensorflow as tf

from tfgcnn.engine.task import Batches, Tensors
from tfgcnn.engine.text.ragged import Ragged, longest

EVALUATION_BATCH = 256
# Rows are sorted by length within pools of this many batches. Larger pools waste less on padding;
# smaller ones mix the rows better from one epoch to the next.
_POOL_BATCHES = 100
# Outside training a batch of long texts is made smaller, to bound its memory.
_MOST_POSITIONS = 1 << 16


class Rows(Protocol):
    """Some rows of a store, and how a model takes them."""

    @property
    def sides(self) -> Sequence[Ragged]:
        """The store's texts. A row has one in each side."""

    @property
    def rows(self) -> np.ndarray: ...

    @property
    def spec(self) -> Mapping[str, tf.TensorSpec]: ...

    def batch(self, rows: tf.Tensor, shard: slice) -> Tensors:
        """Reads `rows[shard]`, and pads them as all of `rows` need."""


RowsType = TypeVar("RowsType", bound=Rows)


def bucket_length(length: int) -> int:
    """Rounds up by under a sixteenth, since oneDNN compiles its kernels anew for each shape."""
    step = 1 << max(length.bit_length() - 5, 0)
    return math.ceil(length / step) * step


class Unpadded(NamedTuple):
    """Some texts as they are read: int32 [tokens] end to end, int64 [batch], and int64 []."""

    tokens: Any
    lengths: Any
    width: Any

    @classmethod
    def of(cls, texts: Ragged, rows: np.ndarray, least_width: int) -> "Unpadded":
        return cls(texts.take(rows), texts.lengths(rows), bucket_length(int(least_width)))

    def padded(self, padding: int) -> tf.Tensor:
        """Returns int32 [batch, width]."""
        texts = tf.RaggedTensor.from_row_lengths(self.tokens, self.lengths, validate=False)
        shape = tf.stack([texts.nrows(), self.width])
        return tf.ensure_shape(texts.to_tensor(padding, shape=shape), [None, None])


UNPADDED = Unpadded(
    tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.int64), tf.TensorSpec([], tf.int64)
)


def read_rows(
    read: Callable[[np.ndarray, np.ndarray], Any], specs: Any, rows: tf.Tensor, shard: slice
) -> Any:
    """Reads the store in Python, since TensorFlow has no op that leaves a mapped file on disk.

    `read` takes a whole batch's rows, and the places among them of the shard's own. It returns
    arrays that are nested as `specs` is.
    """
    flat = tf.nest.flatten(specs)

    def arrays(rows: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
        found = zip(tf.nest.flatten(read(rows, own)), flat, strict=True)
        return [np.asarray(array, spec.dtype.as_numpy_dtype) for array, spec in found]

    own = tf.range(tf.size(rows))[shard]
    # Outside a graph, a single result comes without its list.
    tensors = tf.nest.flatten(tf.numpy_function(arrays, [rows, own], [x.dtype for x in flat]))
    for tensor, spec in zip(tensors, flat, strict=True):
        tensor.set_shape(spec.shape)
    return tf.nest.pack_sequence_as(specs, tensors)


def group_by_length(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Splits the indices of `lengths` into batches of similar length and bounded area."""
    order = np.argsort(-lengths, kind="stable")
    bounds = [0]
    while bounds[-1] < len(order):
        width = max(int(lengths[order[bounds[-1]]]), 1)
        rows_that_fit = max(_MOST_POSITIONS // width, 1)
        bounds.append(bounds[-1] + min(batch_size, rows_that_fit))
    return [order[start:end] for start, end in itertools.pairwise(bounds)]


class RowBatches(Batches, Generic[RowsType]):
    """What training and evaluation batches of rows share."""

    def __init__(self, examples: RowsType) -> None:
        self.examples, self.spec = examples, examples.spec

    def plan(self, step: int) -> np.ndarray:
        return self.rows(step)

    def load(self, plan: tf.Tensor, shard: slice) -> Tensors:
        return self.examples.batch(plan, shard)

    @abc.abstractmethod
    def rows(self, step: int) -> np.ndarray: ...


class ShuffledBatches(RowBatches[RowsType]):
    """Training batches: each epoch has every row once, in an order set by the seed."""

    def __init__(self, examples: RowsType, batch_size: int, seed: int) -> None:
        super().__init__(examples)
        self.per_epoch = math.ceil(len(examples.rows) / batch_size)
        self._epoch = functools.lru_cache(maxsize=1)(
            functools.partial(_plan_epoch, examples, batch_size, seed)
        )

    def rows(self, step: int) -> np.ndarray:
        epoch, number = divmod(step, self.per_epoch)
        return self._epoch(epoch)[number]


def _plan_epoch(examples: Rows, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    random = np.random.RandomState([seed, epoch])
    rows = random.permutation(examples.rows)
    # The short batch is cut before sorting. Otherwise it would always hold the longest texts.
    short, rows = np.split(rows, [len(rows) % batch_size])
    batches = [short] if len(short) else []
    full = len(rows) // batch_size
    if full:
        # Small data gets several pools too, or every epoch would have the same batches.
        pools = max(math.ceil(full / _POOL_BATCHES), min(full, 2))
        for pool in np.array_split(rows.reshape(full, batch_size), pools):
            flat = pool.ravel()
            # Sides may be padded apart, so rows of one length are sorted by their last side's.
            keys = examples.sides[-1].lengths(flat), longest(examples.sides, flat)
            by_length = flat[np.lexsort(keys)]
            batches.extend(by_length.reshape(pool.shape))
    return [batches[index] for index in random.permutation(len(batches))]


class OrderedBatches(RowBatches[RowsType]):
    """Evaluation batches: every row once, longest first."""

    def __init__(self, examples: RowsType, batch_size: int) -> None:
        super().__init__(examples)
        self._groups = group_by_length(longest(examples.sides, examples.rows), batch_size)
        self.per_epoch = len(self._groups)

    def only(self, rows: np.ndarray) -> "OrderedBatches[RowsType]":
        """Those of its rows that are among these."""
        examples: Any = self.examples
        kept = examples.rows[np.isin(examples.rows, rows)]
        return OrderedBatches(dataclasses.replace(examples, rows=kept), EVALUATION_BATCH)

    def rows(self, step: int) -> np.ndarray:
        return self.examples.rows[self._groups[step]]
