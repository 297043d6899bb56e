"""The input pipeline: each replica's rows are read and made ready on the CPU, ahead of its step."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.task import Batches, Task, Tensors
from tfgcnn.engine.training.devices import Devices

_PREFETCHED = 4


class Share(NamedTuple):
    """Some rows of a global batch of `rows`: from `first` up to `end`, perhaps none."""

    first: Any
    end: Any
    rows: Any

    def part(self, number: int, parts: int) -> "Share":
        size = self.end - self.first
        first, end = (self.first + size * bound // parts for bound in (number, number + 1))
        return Share(first, end, self.rows)

    def of(self, tensors: Tensors) -> Tensors:
        """Takes these rows from tensors of the global batch."""
        return {name: tensor[self.first : self.end] for name, tensor in tensors.items()}

    def in_place(self, tensors: Tensors) -> Tensors:
        """Puts zeros for the other rows, so that a sum over replicas joins them."""
        others = [self.first, self.rows - self.end]
        return {
            name: tf.pad(tensor, [others, *[[0, 0]] * (tensor.shape.rank - 1)])
            for name, tensor in tensors.items()
        }


class Feed(NamedTuple):
    """What `Task.inputs` makes of a `share` of the global batch of `step`."""

    step: tf.Tensor
    share: Share
    inputs: Any


def iterate(
    task: Task, batches: Batches, devices: Devices, start: int, stop: int, parts: int = 1
) -> list[tf.data.Iterator]:
    """An iterator for each of this worker's replicas, which yields `parts` feeds a step."""

    def load(replica: int, number: tf.Tensor) -> Feed:
        def make(number: np.ndarray) -> list[np.ndarray]:
            step, part = divmod(int(number), parts)
            rows = batches.size(step)
            share = Share(0, rows, rows).part(replica, devices.replicas).part(part, parts)
            batch = batches(step, slice(share.first, share.end))
            return [np.array(share, np.int32), *(batch[name] for name in batches.spec)]

        specs = [tf.TensorSpec([3], tf.int32), *batches.spec.values()]
        arrays = tf.numpy_function(make, [number], [spec.dtype for spec in specs])
        share, *tensors = map(tf.ensure_shape, arrays, (spec.shape for spec in specs))
        batch = dict(zip(batches.spec, tensors, strict=True))
        return Feed(number // parts, Share(*tf.unstack(share)), task.inputs(batch))

    # Tuning and rewriting so plain a pipeline would cost more than they save.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    first, iterators = devices.group.rank * len(devices.names), []
    for replica in range(first, first + len(devices.names)):
        numbers = tf.data.Dataset.range(start * parts, stop * parts).with_options(options)
        own = tf.autograph.experimental.do_not_convert(functools.partial(load, replica))
        iterators.append(iter(numbers.map(own).prefetch(_PREFETCHED)))
    return iterators


def own_iterator(iterators: list[tf.data.Iterator]) -> tf.data.Iterator:
    """Call this inside a replica."""
    replica = tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group)
    return iterators[replica % len(iterators)]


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
