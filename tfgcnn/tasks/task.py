"""The seam between the trainer and a job."""

from collections.abc import Mapping
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.models.noise import Noise

Tensors = Mapping[str, tf.Tensor]
Totals = Mapping[str, np.ndarray]
Metrics = dict[str, Any]


class Batches(Protocol):
    """Global batches by number. Every array's first axis is the batch, which replicas share."""

    @property
    def spec(self) -> Mapping[str, tf.TensorSpec]: ...

    @property
    def per_epoch(self) -> int: ...

    def __call__(self, step: int) -> Mapping[str, np.ndarray]:
        """Returns the same batch for the same step, whatever was asked for before."""


class Task(Protocol):
    """All that the trainer knows of a job."""

    @property
    def model(self) -> keras.Model: ...

    def step(self, batch: Tensors, noise: Noise | None) -> Tensors:
        """Turns one replica's rows, perhaps none, into float64 sums.

        `count` and `loss` are always there. In training, which is when `noise` is given, so is
        `objective`: the trainer minimises its sum divided by that of `count`.
        """

    def metrics(self, totals: Totals, batches: Any) -> Metrics:
        """Divides sums over some of the task's own `batches` into figures fit for JSON."""

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        """For TensorBoard: tables, str [rows, columns], and pictures, uint8 [height, width, 3]."""
