"""Getting batches to the replicas: prefetched by tf.data, then read and sliced in the graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.tasks.task import Batches, Tensors


def iterate(batches: Batches, start: int, stop: int) -> tf.data.Iterator:
    """Yields each step's number and its global batch."""
    spec = batches.spec

    def make(step: np.ndarray) -> list[np.ndarray]:
        batch = batches(int(step))
        return [batch[name] for name in spec]

    def load(step: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        arrays = tf.numpy_function(make, [step], [part.dtype for part in spec.values()])
        return step, {
            name: tf.ensure_shape(array, part.shape)
            for (name, part), array in zip(spec.items(), arrays, strict=True)
        }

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


class Share(NamedTuple):
    """One replica's rows of a global batch of `rows`: from `first` up to `end`, perhaps none."""

    first: tf.Tensor
    end: tf.Tensor
    rows: tf.Tensor

    def of(self, whole: Tensors) -> Tensors:
        return {name: tensor[self.first : self.end] for name, tensor in whole.items()}

    def in_place(self, own: Tensors) -> Tensors:
        """Puts zeros for the other replicas' rows, so that a sum over replicas joins them."""
        others = [self.first, self.rows - self.end]
        return {
            name: tf.pad(tensor, [others, *[[0, 0]] * (tensor.shape.rank - 1)])
            for name, tensor in own.items()
        }


def replica_share(batch: Tensors) -> Share:
    context = tf.distribute.get_replica_context()
    rows = tf.shape(next(iter(batch.values())))[0]
    replica, replicas = context.replica_id_in_sync_group, context.num_replicas_in_sync
    return Share(rows * replica // replicas, rows * (replica + 1) // replicas, rows)
