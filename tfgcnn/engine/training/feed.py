"""The input pipeline: each replica's rows are read and made ready on the CPU, ahead of its step."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.base.liveness import report_progress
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
        first = self.first + size * number // parts
        end = self.first + size * (number + 1) // parts
        return Share(first, end, self.rows)

    def of(self, tensors: Tensors) -> Tensors:
        """Takes these rows from tensors of the global batch."""
        return {name: tensor[self.first : self.end] for name, tensor in tensors.items()}

    def in_place(self, tensors: Tensors) -> Tensors:
        """Puts zeros for the other rows, so that a sum over replicas joins them."""

        def padded(tensor: tf.Tensor) -> tf.Tensor:
            other_axes = [[0, 0]] * (tensor.shape.rank - 1)
            return tf.pad(tensor, [[self.first, self.rows - self.end], *other_axes])

        return {name: padded(tensor) for name, tensor in tensors.items()}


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
        def planned(number: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            report_progress()
            step, part = divmod(int(number), parts)
            plan = batches.plan(step)
            share = Share(0, len(plan), len(plan)).part(replica, devices.replicas).part(part, parts)
            return np.asarray(plan, np.int64), np.array(share, np.int32)

        plan, bounds = tf.numpy_function(planned, [number], [tf.int64, tf.int32])
        share = Share(*tf.unstack(tf.ensure_shape(bounds, [3])))
        loaded = batches.load(plan, slice(share.first, share.end))
        # One traced step serves batches of any width, so shapes must say no more than `spec`.
        batch = {
            name: tf.raw_ops.PlaceholderWithDefault(input=loaded[name], shape=spec.shape)
            for name, spec in batches.spec.items()
        }
        return Feed(number // parts, share, task.inputs(batch))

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
