"""Rows of a token store to padded batches of similar length."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import tensorflow as tf

from tfgcnn.base.liveness import report_progress
from tfgcnn.engine.text.store import TokenStore

EVALUATION_BATCH = 256
# Rows are sorted by length within pools of this many batches. Larger pools waste less on padding;
# smaller ones mix the rows better from one epoch to the next.
_POOL_BATCHES = 100
# Outside training a batch of long texts is made smaller, to bound its memory.
_MOST_POSITIONS = 1 << 16


class Rows(Protocol):
    """Some rows of a store, and how a model takes them."""

    @property
    def store(self) -> TokenStore: ...

    @property
    def rows(self) -> np.ndarray: ...

    @property
    def spec(self) -> Mapping[str, tf.TensorSpec]: ...

    def batch(self, rows: np.ndarray, shard: slice) -> dict[str, np.ndarray]:
        """Reads `rows[shard]`, and pads them as all of `rows` need."""


RowsType = TypeVar("RowsType", bound=Rows)


def bucket_length(length: int) -> int:
    """Rounds up by under a sixteenth, since oneDNN compiles its kernels anew for each shape."""
    step = 1 << max(length.bit_length() - 5, 0)
    return -(-length // step) * step


def group_by_length(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Splits the indices of `lengths` into batches of similar length and bounded area."""
    order = np.argsort(-lengths, kind="stable")
    bounds = [0]
    while bounds[-1] < len(order):
        longest = max(int(lengths[order[bounds[-1]]]), 1)
        bounds.append(bounds[-1] + max(min(batch_size, _MOST_POSITIONS // longest), 1))
    return [order[start:end] for start, end in itertools.pairwise(bounds)]


class RowBatches(abc.ABC, Generic[RowsType]):
    """What training and evaluation `Batches` of rows share."""

    per_epoch: int

    def __init__(self, examples: RowsType) -> None:
        self.examples, self.spec = examples, examples.spec

    def __call__(self, step: int, shard: slice = slice(None)) -> Mapping[str, np.ndarray]:
        report_progress()
        return self.examples.batch(self.rows(step), shard)

    def size(self, step: int) -> int:
        return len(self.rows(step))

    @abc.abstractmethod
    def rows(self, step: int) -> np.ndarray: ...


class ShuffledBatches(RowBatches[RowsType]):
    """Training batches: each epoch has every row once, in an order set by the seed."""

    def __init__(self, examples: RowsType, batch_size: int, seed: int) -> None:
        super().__init__(examples)
        self.per_epoch = math.ceil(len(examples.rows) / batch_size)
        self._plan = functools.lru_cache(maxsize=1)(
            functools.partial(_plan_epoch, examples, batch_size, seed)
        )

    def rows(self, step: int) -> np.ndarray:
        epoch, number = divmod(step, self.per_epoch)
        return self._plan(epoch)[number]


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
            # A translator pads each side apart, so rows of one length are sorted by its target's.
            keys = examples.store.sides[-1].lengths(flat), examples.store.lengths(flat)
            by_length = flat[np.lexsort(keys)]
            batches.extend(by_length.reshape(pool.shape))
    return [batches[index] for index in random.permutation(len(batches))]


class OrderedBatches(RowBatches[RowsType]):
    """Evaluation batches: every row once, longest first."""

    def __init__(self, examples: RowsType, batch_size: int) -> None:
        super().__init__(examples)
        self._groups = group_by_length(examples.store.lengths(examples.rows), batch_size)
        self.per_epoch = len(self._groups)

    def only(self, rows: np.ndarray) -> "OrderedBatches[RowsType]":
        """Those of its rows that are among these."""
        examples: Any = self.examples
        kept = examples.rows[np.isin(examples.rows, rows)]
        return OrderedBatches(dataclasses.replace(examples, rows=kept), EVALUATION_BATCH)

    def rows(self, step: int) -> np.ndarray:
        return self.examples.rows[self._groups[step]]
