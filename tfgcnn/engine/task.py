"""The seam between the trainer and a task."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.liveness import report_progress
from tfgcnn.engine.layers.dropout import DropoutKey

Tensors = Mapping[str, tf.Tensor]
Totals = Mapping[str, np.ndarray]

# A total whose name starts so has a value for each row. Evaluation joins those, and sums others.
EACH = "each_"


class RateMultiplier(NamedTuple):
    """A weight that learns at `share` of the run's learning rate."""

    share: float


class Adagrad(NamedTuple):
    """A weight with an optimizer and a peak rate of its own, which follows the run's schedule.

    `first_square` starts the sums of squared gradients. An array is broadcast to the weight.
    """

    rate: float
    first_square: float | np.ndarray


class Batches(abc.ABC):
    """Global batches by number. Every tensor's first axis is the batch, which replicas share."""

    spec: Mapping[str, tf.TensorSpec]
    per_epoch: int

    @abc.abstractmethod
    def plan(self, step: int) -> np.ndarray:
        """Where that batch's rows lie in the store: int64 [batch, ...], from the step alone."""

    @abc.abstractmethod
    def load(self, plan: tf.Tensor, shard: slice) -> Tensors:
        """The stage of the input pipeline that makes the batch. Only its reading is Python.

        It takes only a `shard` of the rows, perhaps none, and pads them as the whole batch needs.
        """

    def size(self, step: int) -> int:
        """The number of rows in that batch."""
        return len(self.plan(step))

    def tensors(self, step: int, shard: slice = slice(None)) -> Tensors:
        """Makes that batch eagerly."""
        report_progress()
        with tf.device("CPU:0"):
            return self.load(tf.constant(self.plan(step), tf.int64), shard)

    def __call__(self, step: int, shard: slice = slice(None)) -> Mapping[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.tensors(step, shard).items()}


class Task(Protocol):
    """All that the trainer knows of a task.

    Attributes:
        unit: what its totals count, as a noun.
        speed_name: of the number of those a second, in TensorBoard.
        usual_length: unless the flags say, its epochs, and its fewest steps on small data.
        most_eager_batches: up to so many are evaluated sooner op by op than by tracing a graph.
        updates: by name, the weights that do not learn simply as the flags say.
    """

    unit: str
    speed_name: str
    usual_length: tuple[int, int]
    most_eager_batches: int

    @property
    def updates(self) -> Mapping[str, RateMultiplier | Adagrad]: ...

    @property
    def model(self) -> keras.Model: ...

    def first_state(self, batches: Any) -> Tensors:
        """What goes on from one of the task's own `batches` to the next, row by row."""

    def inputs(self, batch: Tensors) -> Any:
        """The work on some rows that needs no weights. The input pipeline does it, on the CPU."""

    def step(
        self, batch: Any, state: Tensors, dropout_key: DropoutKey | None
    ) -> tuple[Tensors, Tensors]:
        """Turns the `inputs` of some rows, perhaps none, into float64 sums and their next state.

        `count` and `loss` are always there. In training, when `dropout_key` is given, so is
        `objective`: the trainer minimises its sum divided by that of `count`.
        """

    def metrics(self, totals: Totals, batches: Any) -> Metrics:
        """Divides sums over some of the task's own `batches` into figures fit for JSON."""

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        """For TensorBoard: tables, str [rows, columns], and pictures, uint8 [height, width, 3].

        `totals` are those of a validation, or empty if the run has none.
        """
