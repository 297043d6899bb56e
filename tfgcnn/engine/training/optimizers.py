"""Update rules that take a gradient for a whole weight or for some of its rows.

Keras's optimizers sum over replicas after clipping, and visit every row of a table. These run
TensorFlow's own kernels instead. Each replica is handed the same summed gradient and updates its
own copy of the weight: inside a replica, that copy is what a mirrored variable's `handle` names.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.task import Adagrad, RateMultiplier
from tfgcnn.settings.training_flags import TrainConfig

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
ops = tf.raw_ops

_BETA_1, _BETA_2 = 0.9, 0.999
# Above the usual 1e-8: Adam would blow the rounding error of a near-zero gradient up to a whole
# step, and that error differs with the replica count.
_ADAM_EPSILON = 1e-6
_RHO, _ADADELTA_EPSILON = 0.95, 1e-6  # Zeiler 2012 (arXiv 1212.5701).


@dataclasses.dataclass(frozen=True)
class _Update:
    """One weight's update. `weight` and `slots` are resource handles; `number` starts at 1."""

    weight: tf.Tensor
    slots: Sequence[tf.Tensor]
    gradient: tf.Tensor
    rows: tf.Tensor | None
    rate: tf.Tensor
    number: tf.Tensor

    def read(self, handle: tf.Tensor) -> tf.Tensor:
        if self.rows is None:
            return ops.ReadVariableOp(resource=handle, dtype=tf.float32)
        return ops.ResourceGather(resource=handle, indices=self.rows, dtype=tf.float32)

    def write(self, handle: tf.Tensor, value: tf.Tensor) -> None:
        if self.rows is None:
            ops.AssignVariableOp(resource=handle, value=value)
        else:
            ops.ResourceScatterUpdate(resource=handle, indices=self.rows, updates=value)

    def kernel(self, dense: Callable, sparse: Callable, **arguments: object) -> None:
        arguments.update(var=self.weight, lr=self.rate, grad=self.gradient)
        if self.rows is None:
            dense(**arguments)
        else:
            sparse(indices=self.rows, **arguments)


def _adam(update: _Update, config: TrainConfig) -> None:
    mean, square = update.slots
    power_1, power_2 = tf.pow(_BETA_1, update.number), tf.pow(_BETA_2, update.number)
    if update.rows is None:
        ops.ResourceApplyAdam(
            var=update.weight, m=mean, v=square, beta1_power=power_1, beta2_power=power_2,
            lr=update.rate, beta1=_BETA_1, beta2=_BETA_2, epsilon=_ADAM_EPSILON,
            grad=update.gradient,
        )  # fmt: skip
        return
    # The same arithmetic on the given rows. TensorFlow has no kernel for it.
    new_mean = _BETA_1 * update.read(mean) + (1 - _BETA_1) * update.gradient
    new_square = _BETA_2 * update.read(square) + (1 - _BETA_2) * tf.square(update.gradient)
    update.write(mean, new_mean)
    update.write(square, new_square)
    rate = update.rate * tf.sqrt(1 - power_2) / (1 - power_1)
    change = rate * new_mean / (tf.sqrt(new_square) + _ADAM_EPSILON)
    update.write(update.weight, update.read(update.weight) - change)


def _momentum(update: _Update, config: TrainConfig) -> None:
    update.kernel(
        ops.ResourceApplyKerasMomentum,
        ops.ResourceSparseApplyKerasMomentum,
        accum=update.slots[0],
        momentum=config.momentum,
        use_nesterov=config.optimizer == "nesterov",
    )


def _adadelta(update: _Update, config: TrainConfig) -> None:
    update.kernel(
        ops.ResourceApplyAdadelta,
        ops.ResourceSparseApplyAdadelta,
        accum=update.slots[0],
        accum_update=update.slots[1],
        rho=_RHO,
        epsilon=_ADADELTA_EPSILON,
    )


def _adagrad(update: _Update, config: TrainConfig) -> None:
    """Written out, which on rows is three times as fast as TensorFlow's kernel."""
    square = update.read(update.slots[0]) + tf.square(update.gradient)
    update.write(update.slots[0], square)
    change = update.gradient * tf.math.rsqrt(square) * update.rate
    update.write(update.weight, update.read(update.weight) - change)


class _Rule(NamedTuple):
    apply: Callable[[_Update, TrainConfig], None]
    slots: Mapping[str, float | np.ndarray]  # With the first value of each.
    share: float = 1.0  # Of the run's learning rate.


_RULES = {
    "adam": _Rule(_adam, {"mean": 0, "square": 0}),
    "sgd": _Rule(_momentum, {"velocity": 0}),
    "nesterov": _Rule(_momentum, {"velocity": 0}),
    "adadelta": _Rule(_adadelta, {"square": 0, "change_square": 0}),
}


def _rule(update: RateMultiplier | Adagrad, config: TrainConfig) -> _Rule:
    if isinstance(update, Adagrad):
        return _Rule(
            _adagrad, {"square": update.first_square}, update.rate / config.peak_learning_rate
        )
    return _RULES[config.optimizer]._replace(share=update.share)


class Optimizer:
    """Make it in the strategy's scope. `slots` is its whole state, by path."""

    def __init__(
        self,
        weights: Mapping[str, keras.Variable],
        config: TrainConfig,
        updates: Mapping[str, RateMultiplier | Adagrad],
    ) -> None:
        """`weights` and `updates` are by path."""
        self._rules = [
            (path, weight, _rule(updates.get(path, RateMultiplier(1.0)), config))
            for path, weight in weights.items()
        ]
        self._config = config
        self.slots = {
            f"{path}.{slot}": tf.Variable(np.full(weight.shape, first, np.float32), trainable=False)
            for path, weight, rule in self._rules
            for slot, first in rule.slots.items()
        }

    def apply(self, gradients: Sequence[Gradient], rate: tf.Tensor, step: tf.Tensor) -> None:
        """Takes step number `step`, from 0. A gradient of rows must name each row only once."""
        for (path, weight, rule), gradient in zip(self._rules, gradients, strict=True):
            by_rows = isinstance(gradient, tf.IndexedSlices)
            update = _Update(
                weight=weight.value.handle,
                slots=[self.slots[f"{path}.{slot}"].handle for slot in rule.slots],
                gradient=gradient.values if by_rows else gradient,
                rows=gradient.indices if by_rows else None,
                rate=rate * rule.share,
                number=tf.cast(step + 1, tf.float32),
            )
            if self._config.weight_decay and len(weight.shape) > 1 and rule.apply is not _adagrad:
                kept = 1 - update.rate * self._config.weight_decay
                update.write(update.weight, update.read(update.weight) * kept)
            rule.apply(update, self._config)
            if weight.constraint is not None:
                update.write(update.weight, weight.constraint(update.read(update.weight)))
