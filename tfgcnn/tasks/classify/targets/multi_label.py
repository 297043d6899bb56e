"""Any number of labels for each text: each is given if its probability reaches its threshold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.engine.layers.core import reduced
from tfgcnn.engine.task import Tensors, Totals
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

    def thresholds(self, threshold: float) -> list[float]:
        """Each label's under that --threshold, in the fewest digits that give its float32."""
        return [float(str(least)) for least in self._least(threshold)]

    def prepare_for(self, train: Examples) -> None:
        """Each label starts as common as it is."""
        shares = (train.target_sums() + 0.5) / (len(train.rows) + 1)
        self.model.head.bias.assign(np.log(shares / (1 - shares)))
        if self.model.linear is not None:
            self.model.linear.bias.assign(2 * shares - 1)

    def metrics(self, totals: Totals, batches: Labelled) -> Metrics:
        examples = batches.examples
        least = self.thresholds(examples.threshold) if "support" in totals else []
        return label_metrics.of_several(totals, self.labels, examples.unseen_labels, least)

    def fit_path_weights(
        self, scores: Mapping[str, np.ndarray], targets: np.ndarray, weights: np.ndarray
    ) -> dict[str, float]:
        """Each label of each row is a choice between two classes."""
        against = {name: np.outer(part.ravel(), [0, 1]) for name, part in scores.items()}
        choices = np.stack([1 - targets.ravel(), targets.ravel()], axis=1)
        each = np.repeat(weights, targets.shape[1])
        return calibration.fit_path_weights(against, choices, each, self.model.path_weights.first)

    def answers(self, logits: tf.Tensor, threshold: float) -> Tensors:
        """`labels` has the given ones, the likeliest first, and then empty strings."""
        probabilities, names = tf.sigmoid(logits), tf.constant(self.labels)
        least = self._tensor_least(tf.constant(threshold, tf.float32))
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
        return {"predicted": total(given), "support": total(true), "hits": total(given & true)}

    def _tensor_least(self, threshold: Any) -> tf.Tensor:
        """A --threshold other than 0 takes the place of every label's own."""
        return tf.where(threshold > 0, threshold, self.model.thresholds.values.value)

    def _least(self, threshold: float) -> np.ndarray:
        return self._tensor_least(tf.constant(threshold, tf.float32)).numpy()
