"""Getting batches to the replicas: prefetched by tf.data, then read and sliced in the graph."""

from collections.abc import Callable
from typing import Any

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


def replica_share(batch: Tensors) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
    """Returns this replica's rows, perhaps none, the first one's place, and the global count."""
    context = tf.distribute.get_replica_context()
    rows = tf.shape(next(iter(batch.values())))[0]
    replica, replicas = context.replica_id_in_sync_group, context.num_replicas_in_sync
    first, end = rows * replica // replicas, rows * (replica + 1) // replicas
    return {name: tensor[first:end] for name, tensor in batch.items()}, first, rows
