"""One training step: sum the gradients over replicas, clip them, apply them."""

import math
from typing import NamedTuple

import tensorflow as tf

from tfgcnn.config import TrainConfig
from tfgcnn.models.noise import Noise
from tfgcnn.tasks.task import Task, Tensors, Totals
from tfgcnn.training.devices import Devices
from tfgcnn.training.feed import replica_share, traced_once
from tfgcnn.training.optimizers import Gradient, Optimizer


class StepResult(NamedTuple):
    totals: Totals
    gradient_norm: float  # Before clipping.

    @property
    def has_finite_loss(self) -> bool:
        return math.isfinite(self.totals["objective"])


class TrainStep:
    """Traced once, on first use, for any batch size and length.

    Attributes:
        carried: what the task takes from one step to the next, starting as `state`.
    """

    def __init__(self, task: Task, state: Tensors, config: TrainConfig, devices: Devices) -> None:
        self._task = task
        self._config = config
        self._strategy = devices.strategy
        self.scales_loss = devices.precision == "float16"
        with self._strategy.scope():
            self.optimizer = Optimizer(task.model.trainable_weights, config, task.updates)
        self.carried = {name: tf.Variable(rows, trainable=False) for name, rows in state.items()}
        self._traced = traced_once(self._step)

    def __call__(self, batches: tf.data.Iterator, rate: float, loss_scale: float) -> StepResult:
        totals, norm = self._traced(batches, tf.constant([rate, loss_scale], tf.float32))
        return StepResult({name: total.numpy() for name, total in totals.items()}, float(norm))

    def _step(self, batches: tf.data.Iterator, scalars: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        state = {name: variable.read_value() for name, variable in self.carried.items()}
        arguments = *next(batches), state, *tf.unstack(scalars)
        results = self._strategy.run(self._on_replica, args=arguments)
        totals, state, norm = self._strategy.experimental_local_results(results)[0]  # All alike.
        for name, variable in self.carried.items():
            variable.assign(state[name])
        return totals, norm

    @tf.autograph.experimental.do_not_convert
    def _on_replica(
        self,
        step: tf.Tensor,
        batch: Tensors,
        state: Tensors,
        rate: tf.Tensor,
        loss_scale: tf.Tensor,
    ) -> tuple[Tensors, Tensors, tf.Tensor]:
        replicas = tf.distribute.get_replica_context()
        share = replica_share(batch)
        noise = Noise(tf.constant(self._config.seed, tf.int64), step, share.first, share.rows)
        variables = [weight.value for weight in self._task.model.trainable_weights]
        with tf.GradientTape() as tape:
            tape.watch(variables)  # A tape misses a variable that is read through its handle.
            own, state = self._task.step(share.of(batch), share.of(state), noise)
        totals, state = replicas.all_reduce("SUM", (own, share.in_place(state)))
        gradients = tape.gradient(
            own["objective"],
            variables,
            output_gradients=tf.cast(loss_scale, tf.float64) / totals["count"],
        )
        gradients = [self._tidy(part, loss_scale) for part in replicas.all_reduce("SUM", gradients)]
        norm = tf.linalg.global_norm(gradients)
        if self._config.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._config.clip_norm, norm)
        if self.scales_loss:
            # An overflow is routine in float16. At other precisions it ends the run instead.
            apply = self.optimizer.apply
            tf.cond(tf.math.is_finite(norm), lambda: apply(gradients, rate, step), lambda: None)
        else:
            self.optimizer.apply(gradients, rate, step)
        return totals, state, norm

    def _tidy(self, gradient: Gradient, loss_scale: tf.Tensor) -> Gradient:
        """Merges repeated rows, without which the norm is wrong, and undoes the loss scale."""
        if isinstance(gradient, tf.IndexedSlices) and self._config.sparse_updates:
            rows, places = tf.unique(gradient.indices)
            merged = tf.cond(
                tf.size(rows) < tf.size(places),
                lambda: tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)),
                lambda: gradient.values,
            )
            return tf.IndexedSlices(self._tidy(merged, loss_scale), rows, gradient.dense_shape)
        gradient = tf.convert_to_tensor(gradient)
        return gradient / loss_scale if self.scales_loss else gradient
