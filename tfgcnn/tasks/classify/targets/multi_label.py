"""Any number of labels for each text: each is given if its probability reaches its threshold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.engine.layers.core import reduced
from tfgcnn.engine.task import Tensors, Totals
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.tasks.classify import calibration
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.metrics import label_metrics
from tfgcnn.tasks.classify.models.classifier import NETWORK, Constants
from tfgcnn.tasks.classify.task import (
    ClassifierTask,
    Labelled,
    for_each_row,
    total,
)


class MultiLabel(ClassifierTask):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.model.thresholds = Constants("thresholds", np.full(len(self.labels), 0.5))

    def set_thresholds(self, thresholds: Sequence[float]) -> None:
        self.model.thresholds.values.assign(np.array(thresholds))

    def thresholds(self, asked: Thresholds) -> list[float]:
        """Each label's under those, in the fewest digits that give its float32."""
        return [float(str(least)) for least in self._tensor_least(_asked(asked)).numpy()]

    def prepare_for(self, train: Examples) -> None:
        """Each label starts as common as it is."""
        shares = (train.target_sums() + 0.5) / (len(train.rows) + 1)
        self.model.head.bias.assign(np.log(shares / (1 - shares)))
        if self.model.linear is not None:
            self.model.linear.bias.assign(2 * shares - 1)

    def metrics(self, totals: Totals, batches: Labelled) -> Metrics:
        examples = batches.examples
        least = self.thresholds(Thresholds(examples.threshold or 0)) if "support" in totals else []
        return label_metrics.of_several(totals, self.labels, examples.unseen_labels, least)

    def fit_path_weights(
        self, scores: Mapping[str, np.ndarray], targets: np.ndarray, weights: np.ndarray
    ) -> dict[str, float]:
        """Each label of each row is a choice between two classes."""
        against = {name: np.outer(part.ravel(), [0, 1]) for name, part in scores.items()}
        choices = np.stack([1 - targets.ravel(), targets.ravel()], axis=1)
        each = np.repeat(weights, targets.shape[1])
        return calibration.fit_path_weights(against, choices, each, self.model.path_weights.first)

    def answers(self, logits: tf.Tensor, thresholds: Thresholds) -> Tensors:
        """`labels` has the given ones, the likeliest first, and then empty strings."""
        probabilities, names = tf.sigmoid(logits), tf.constant(self.labels)
        least = self._tensor_least(_asked(thresholds))
        chances = tf.where(probabilities >= least, probabilities, -1.0)
        chances, order = tf.math.top_k(chances, len(self.labels))
        return {
            "labels": tf.where(chances < 0, "", tf.gather(names, order)),
            "probabilities": probabilities,
            "classes": for_each_row(names, logits),
            "thresholds": for_each_row(least, logits),
        }

    def _first_path_weights(self) -> Mapping[str, float]:
        return {NETWORK: 0.5, "margins": 2.0}

    def _losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return reduced(tf.reduce_sum, tf.nn.softplus(logits) - targets * logits)

    def _totals(self, logits: tf.Tensor, batch: Tensors, scores: Tensors | None) -> Tensors:
        if scores is None:
            return {}
        given = tf.sigmoid(logits) >= self._tensor_least(tf.expand_dims(batch["threshold"], 1))
        true = batch["targets"] > 0
        sizes = [
            reduced(tf.reduce_sum, tf.cast(x, tf.float32)) for x in (given & true, given, true)
        ]
        terms = tf.stack([2 * sizes[0], sizes[1] + sizes[2]], axis=1)  # Of each row's F1.
        sums = {"predicted": given, "support": true, "hits": given & true}
        sums["products"] = tf.expand_dims(terms, 1) * tf.expand_dims(terms, 2)
        return {name: total(values) for name, values in sums.items()}

    def _tensor_least(self, threshold: Any) -> tf.Tensor:
        """A --threshold other than 0 takes the place of every label's own."""
        return tf.where(threshold > 0, threshold, self.model.thresholds.values.value)


def _asked(thresholds: Thresholds) -> tf.Tensor:
    return tf.constant(thresholds.by_label or thresholds.overall, tf.float32)
