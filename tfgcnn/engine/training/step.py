"""One training step: sum the gradients over parts and replicas, clip them, apply them."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.layers.own_network import own_network_of
from tfgcnn.engine.layers.weights import trainable_weights_of
from tfgcnn.engine.task import Task, Tensors, Totals
from tfgcnn.engine.training import all_reduce
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.feed import Feed, own_iterator, traced_once
from tfgcnn.engine.training.optimizers import Gradient, Optimizer
from tfgcnn.settings.training_flags import TrainConfig


class StepResult(NamedTuple):
    totals: Totals
    gradient_norm: float  # Before clipping.
    stop: bool  # Whether any worker asked to.

    @property
    def has_finite_loss(self) -> bool:
        return math.isfinite(self.totals["objective"])


class _Sums(NamedTuple):
    """Over some rows. `state` has zeros for the global batch's other rows."""

    totals: Tensors
    state: Tensors
    gradients: list[Gradient]


class TrainStep:
    """Traced once, on first use, for any batch size and length.

    Attributes:
        learned: the variables that get gradients, by path.
        carried: what the task takes from one step to the next, starting as `state`.
    """

    def __init__(self, task: Task, state: Tensors, config: TrainConfig, devices: Devices) -> None:
        self._task, self._config, self._devices = task, config, devices
        self.scales_loss = devices.precision == "float16"
        trainable = trainable_weights_of(task.model)
        self.learned = {path: weight.value for path, weight in trainable.items()}
        own_network = own_network_of(task.model)
        self._statistics = own_network.statistics if own_network else []
        with devices.strategy.scope():
            self.optimizer = Optimizer(trainable, config, task.updates)
        self.carried = {name: tf.Variable(rows, trainable=False) for name, rows in state.items()}
        self._traced = traced_once(self._step)

    def __call__(
        self, batches: list[tf.data.Iterator], rate: float, loss_scale: float, stop: bool = False
    ) -> StepResult:
        self._devices.group.enter_exchange()
        scalars = tf.constant([rate, loss_scale, float(stop)], tf.float32)
        totals, norm, stops = self._traced(batches, scalars)
        totals = {name: total.numpy() for name, total in totals.items()}
        return StepResult(totals, float(norm), bool(stops.numpy()))

    def _step(self, batches: list[tf.data.Iterator], scalars: tf.Tensor) -> tuple[Any, ...]:
        state = {name: variable.read_value() for name, variable in self.carried.items()}
        state, *results = self._devices.run(self._on_replica, batches, state, scalars)
        for name, variable in self.carried.items():
            variable.assign(state[name])
        return tuple(results)

    @tf.autograph.experimental.do_not_convert
    def _on_replica(
        self, batches: list[tf.data.Iterator], state: Tensors, scalars: tf.Tensor
    ) -> tuple[Any, ...]:
        feeds = own_iterator(batches)
        feed = next(feeds)
        rate, loss_scale, stop = tf.unstack(scalars)
        # The true count is known only after the exchange, so the rows stand in for it until then.
        weight = tf.cast(loss_scale, tf.float64) / tf.cast(feed.share.rows, tf.float64)
        totals, state, gradients = self._accumulated(feed, feeds, state, weight)
        shared = self._devices.replicas > 1
        if shared and self._statistics:
            self._average_statistics()
        gradients = list(map(all_reduce.merged, gradients)) if shared else gradients
        small = totals, state, tf.cast(stop, tf.float64)
        if shared and self._devices.settings.compress_gradients:
            (totals, state, stop), bounds = all_reduce.summed(
                (small, all_reduce.largest(gradients))
            )
            gradients = all_reduce.summed_in_float16(gradients, bounds)
        else:
            (totals, state, stop), gradients = all_reduce.summed((small, gradients))
        tidy = all_reduce.merged if self._config.sparse_updates else tf.convert_to_tensor
        gradients = list(map(tidy, gradients))
        factor = tf.cast(1 / (weight * totals["count"]), tf.float32)
        gradients = [all_reduce.scaled(gradient, factor) for gradient in gradients]
        if self._config.clip_norm:
            gradients, norm = tf.clip_by_global_norm(gradients, self._config.clip_norm)
        else:
            norm = tf.linalg.global_norm(gradients)

        def apply() -> None:
            self.optimizer.apply(gradients, rate, feed.step)

        if self.scales_loss:
            # An overflow is routine in float16. At other precisions it ends the run instead.
            tf.cond(tf.math.is_finite(norm), apply, lambda: None)
        else:
            apply()
        return state, totals, norm, stop

    def _average_statistics(self) -> None:
        """Each replica has updated its own copy from its own rows."""
        sums = all_reduce.summed([tf.identity(variable) for variable in self._statistics])
        for variable, total in zip(self._statistics, sums, strict=True):
            variable.assign(total / self._devices.replicas)

    def _accumulated(
        self, feed: Feed, more_feeds: tf.data.Iterator, state: Tensors, weight: tf.Tensor
    ) -> _Sums:
        """Takes the replica's rows in parts, one after the other, so only one is in memory."""
        first, parts = self._sums(feed, state, weight), self._devices.settings.accumulate_steps
        if parts == 1:
            return first

        def add(number: tf.Tensor, sums: _Sums) -> tuple[tf.Tensor, _Sums]:
            more = self._sums(next(more_feeds), state, weight)
            return number + 1, tf.nest.map_structure(_added, sums, more)

        # A loop may begin before all of its inputs are ready.
        with tf.control_dependencies(tf.nest.flatten(first, expand_composites=True)):
            start = tf.identity(1)
        shapes = tf.TensorShape([]), tf.nest.map_structure(_with_any_rows, first)
        return tf.while_loop(
            lambda number, _: number < parts, add, (start, first), shapes, parallel_iterations=1
        )[1]

    def _sums(self, feed: Feed, state: Tensors, weight: tf.Tensor) -> _Sums:
        share = feed.share
        dropout_key = DropoutKey(
            tf.constant(self._config.seed, tf.int64), feed.step, share.first, share.rows
        )
        variables = list(self.learned.values())
        with tf.GradientTape() as tape:
            tape.watch(variables)  # A tape misses a variable that is read through its handle.
            totals, state = self._task.step(feed.inputs, share.of(state), dropout_key)
        # A network of one's own may have a weight that it does not use.
        gradients = tape.gradient(totals["objective"], variables, weight, "zero")
        gradients = list(map(_shaped, gradients, variables))
        return _Sums(totals, share.in_place(state), gradients)


def _shaped(gradient: Gradient, variable: tf.Variable) -> Gradient:
    """Gives it the static shape that a loop needs to carry it."""
    if not isinstance(gradient, tf.IndexedSlices):
        return tf.ensure_shape(gradient, variable.shape)
    values = tf.ensure_shape(gradient.values, [None, *variable.shape[1:]])
    return tf.IndexedSlices(values, gradient.indices, tf.constant(variable.shape.as_list()))


def _added(first: Gradient, second: Gradient) -> Gradient:
    if not isinstance(first, tf.IndexedSlices):
        return first + second
    values = tf.concat([first.values, second.values], 0)
    rows = tf.concat([first.indices, second.indices], 0)
    both = all_reduce.merged(tf.IndexedSlices(values, rows, first.dense_shape))
    return tf.IndexedSlices(both.values, tf.cast(both.indices, rows.dtype), both.dense_shape)


def _with_any_rows(value: Gradient) -> Any:
    if isinstance(value, tf.IndexedSlices):
        shape = [None, *value.values.shape[1:]]
        return tf.IndexedSlicesSpec(shape, value.dtype, value.indices.dtype, tf.int32)
    return value.shape
