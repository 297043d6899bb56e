"""Any number of labels for each text: each is given if its probability reaches its threshold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import reduced
from tfgcnn.engine.task import Tensors
from tfgcnn.inference.targets import SeveralLabels
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.tasks.classify import calibration
from tfgcnn.tasks.classify.calibration import Scored
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.models.classifier import NETWORK, Constants
from tfgcnn.tasks.classify.task import ClassifierTask, total


class MultiLabel(ClassifierTask):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.model.thresholds = Constants("thresholds", np.full(len(self.labels), 0.5))

    def set_thresholds(self, thresholds: Sequence[float]) -> None:
        self.model.thresholds.values.assign(np.array(thresholds))

    @property
    def target(self) -> SeveralLabels:
        own = self.model.thresholds.values.numpy().tolist()
        return SeveralLabels(self.labels, Thresholds(by_label=own))

    def prepare_for(self, train: Examples) -> None:
        """Each label starts as common as it is."""
        shares = (train.target_sums() + 0.5) / (len(train.rows) + 1)
        self.model.head.bias.assign(np.log(shares / (1 - shares)))
        if self.model.linear is not None:
            self.model.linear.bias.assign(2 * shares - 1)

    def fit_path_weights(self, scored: Scored, first: Mapping[str, float]) -> dict[str, float]:
        """Each label of each row is a choice between two classes."""
        scores, targets, weights = scored
        against = {name: np.outer(part.ravel(), [0, 1]) for name, part in scores.items()}
        choices = np.stack([1 - targets.ravel(), targets.ravel()], axis=1)
        each = np.repeat(weights, targets.shape[1])
        return calibration.fit_path_weights(against, choices, each, first)

    def _first_path_weights(self) -> Mapping[str, float]:
        return {NETWORK: 0.5, "margins": 2.0}

    def _losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return reduced(tf.reduce_sum, tf.nn.softplus(logits) - targets * logits)

    def _totals(self, logits: tf.Tensor, batch: Tensors, scores: Tensors | None) -> Tensors:
        if scores is None:
            return {}
        overall = tf.expand_dims(batch["threshold"], 1)
        least = tf.where(overall > 0, overall, self.model.thresholds.values.value)
        given = tf.sigmoid(logits) >= least
        true = batch["targets"] > 0
        sizes = [
            reduced(tf.reduce_sum, tf.cast(x, tf.float32)) for x in (given & true, given, true)
        ]
        terms = tf.stack([2 * sizes[0], sizes[1] + sizes[2]], axis=1)  # Of each row's F1.
        sums = {"predicted": given, "support": true, "hits": given & true}
        sums["products"] = tf.expand_dims(terms, 1) * tf.expand_dims(terms, 2)
        return {name: total(values) for name, values in sums.items()}
