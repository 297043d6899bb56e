"""Getting batches to the replicas: prefetched by tf.data, then read and sliced in the graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.task import Batches, Tensors


class Share(NamedTuple):
    """Some rows of a global batch of `rows`: from `first` up to `end`, perhaps none."""

    first: Any
    end: Any
    rows: Any

    def part(self, number: Any, parts: int) -> "Share":
        size = self.end - self.first
        first, end = (self.first + size * bound // parts for bound in (number, number + 1))
        return Share(first, end, self.rows)

    def of(self, tensors: Tensors, start: Any = 0) -> Tensors:
        """Takes these rows from tensors that begin at row `start` of the global batch."""
        return {
            name: tensor[self.first - start : self.end - start] for name, tensor in tensors.items()
        }

    def in_place(self, tensors: Tensors) -> Tensors:
        """Puts zeros for the other rows, so that a sum over replicas joins them."""
        others = [self.first, self.rows - self.end]
        return {
            name: tf.pad(tensor, [others, *[[0, 0]] * (tensor.shape.rank - 1)])
            for name, tensor in tensors.items()
        }


class Feed(NamedTuple):
    """One worker's rows of the global batch of `step`, which has `rows`. They begin at `start`."""

    step: tf.Tensor
    rows: tf.Tensor
    start: tf.Tensor
    batch: Tensors

    def replica_share(self) -> Share:
        context = tf.distribute.get_replica_context()
        whole = Share(0, self.rows, self.rows)
        return whole.part(context.replica_id_in_sync_group, context.num_replicas_in_sync)


def iterate(
    batches: Batches, start: int, stop: int, group: WorkerGroup = ALONE
) -> tf.data.Iterator:
    """Yields a `Feed` for each step. Workers have equally many replicas, so their shares align."""
    spec = batches.spec

    def make(step: np.ndarray) -> list[Any]:
        rows = batches.size(int(step))
        share = Share(0, rows, rows).part(group.rank, group.size)
        batch = batches(int(step), slice(share.first, share.end))
        return [np.int32(rows), np.int32(share.first), *(batch[name] for name in spec)]

    def load(step: tf.Tensor) -> Feed:
        parts = [*[tf.TensorSpec([], tf.int32)] * 2, *spec.values()]
        arrays = tf.numpy_function(make, [step], [part.dtype for part in parts])
        rows, first, *tensors = map(tf.ensure_shape, arrays, (part.shape for part in parts))
        return Feed(step, rows, first, dict(zip(spec, tensors, strict=True)))

    return iter(tf.data.Dataset.range(start, stop).map(load).prefetch(4))


def traced_once(step: Callable[..., Any]) -> Callable[..., Any]:
    """Traces `step` for its first arguments. Later ones that do not fit that trace are an error.

    A plain tf.function would retrace in silence, yet warn a notebook that trains several models.
    """
    traces: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not traces:
            traces.append(tf.function(step, autograph=False).get_concrete_function(*arguments))
        return traces[0](*arguments)

    return call
