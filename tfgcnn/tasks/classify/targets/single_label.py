"""Classification: one label for each text, learned from labels or from their probabilities."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfgcnn.data.labels.known import OUT_OF_SCOPE
from tfgcnn.engine.layers.core import reduced
from tfgcnn.engine.task import EACH, Tensors, Totals
from tfgcnn.inference.targets import OneLabel
from tfgcnn.tasks.classify import calibration, confusion
from tfgcnn.tasks.classify.answers import confidence, scope_scores
from tfgcnn.tasks.classify.calibration import Scored
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.models.classifier import FIRST_PATH_WEIGHTS, NETWORK
from tfgcnn.tasks.classify.models.words import gather_densely
from tfgcnn.tasks.classify.task import ClassifierTask, total

_FIRST_PAIR_WEIGHTS = {NETWORK: 0.5, "margins": 1.0}
# They decide where rows are few, and there a pretrained network is the better path.
_FIRST_PRETRAINED_WEIGHTS = {NETWORK: 0.7, "margins": 0.6, "naive_bayes": 0.07}


class SingleLabel(ClassifierTask):
    """An out-of-scope row teaches the network that all labels are equally likely.

    See Hendrycks et al. 2019 (arXiv 1812.04606). The linear path learns that none is right.
    """

    _class_weights: np.ndarray | None = None

    def prepare_for(self, train: Examples) -> None:
        if self.config.target.class_weight == "balanced":
            self._class_weights = balancing_weights(train.target_sums())

    @property
    def target(self) -> OneLabel:
        return OneLabel(self.labels, self.abstention)

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        if "confusion" not in totals:
            return {}
        matrix = totals["confusion"].astype(np.int64)
        return {
            "confusion_matrix": confusion.table(matrix, self.labels),
            "confusion_matrix_picture": confusion.picture(matrix),
        }

    def fit_path_weights(self, scored: Scored, first: Mapping[str, float]) -> dict[str, float]:
        scores, targets, weights = scored
        seen = targets.any(axis=1)
        targets = targets[seen] / targets[seen].sum(axis=1, keepdims=True)
        row_weights = weights[seen]
        if self.config.target.class_weight == "balanced":
            row_weights *= targets @ balancing_weights(row_weights @ targets)
        scores = {name: part[seen] for name, part in scores.items()}
        return calibration.fit_path_weights(scores, targets, row_weights, first)

    def _first_path_weights(self) -> Mapping[str, float]:
        first = _FIRST_PRETRAINED_WEIGHTS if self.config.model.pretrained else FIRST_PATH_WEIGHTS
        first = _FIRST_PAIR_WEIGHTS if self.config.pairs else first
        # Label smoothing makes the network's logits about half as large.
        return {**first, NETWORK: first[NETWORK] * (2 if self.config.target.label_smoothing else 1)}

    def _losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return -reduced(tf.reduce_sum, targets * tf.nn.log_softmax(logits))

    def _network_losses(
        self, logits: tf.Tensor, targets: tf.Tensor, batch: Tensors
    ) -> tuple[tf.Tensor, tf.Tensor]:
        logs, smoothing = tf.nn.log_softmax(logits), self.config.target.label_smoothing
        dense, rejects = self._needs_all_labels(batch), self.config.target.reject_label
        losses = -(reduced(tf.reduce_sum, targets * logs) if dense else _at(logs, batch["label"]))
        if not (smoothing or rejects):
            return losses, losses
        shares = tf.where(batch["label"] == OUT_OF_SCOPE, 1.0, smoothing) if rejects else smoothing
        # A label that is spared takes no part in the row, so gets no share of its target.
        even = np.where(self.without_rows, 0, 1 / np.sum(~self.without_rows)).astype(np.float32)
        return losses, (1 - shares) * losses - shares * tf.linalg.matvec(logs, even)

    def _margin_losses(self, margins: tf.Tensor, targets: tf.Tensor, batch: Tensors) -> tf.Tensor:
        """For one label, the same in a third of the passes over all labels."""
        if self._needs_all_labels(batch):
            return super()._margin_losses(margins, targets, batch)
        own, over = _at(margins, batch["label"]), tf.square(tf.nn.relu(1 + margins))
        others = reduced(tf.reduce_sum, over) - _at(over, batch["label"])
        return others + tf.square(tf.nn.relu(1 - own))

    def _needs_all_labels(self, batch: Tensors) -> bool:
        return "targets" in batch or bool(self.config.target.reject_label)

    def _row_weights(self, targets: tf.Tensor) -> tf.Tensor | float:
        if self._class_weights is None:
            return 1.0
        weights = tf.reduce_sum(targets * self._class_weights, axis=1)
        return tf.where(weights > 0, weights, 1.0)  # An out-of-scope row has no target.

    def _totals(self, logits: tf.Tensor, batch: Tensors, scores: Tensors | None) -> Tensors:
        labels = batch["label"]
        right = _is_right(logits, labels)
        outside = tf.equal(labels, OUT_OF_SCOPE)
        totals = {"seen": total(labels >= 0), "correct": total(right)}
        totals["out_of_scope"] = total(outside)
        if scores is None:
            return totals
        chances, predicted = tf.nn.softmax(logits), tf.argmax(logits, axis=1, output_type=tf.int32)
        by_row = {"inside": ~outside, "right": right, "given": predicted}
        by_row |= {"chances": confidence(chances), "scopes": scope_scores(chances)}
        totals |= {EACH + name: tf.cast(values, tf.float64) for name, values in by_row.items()}
        if linear := {name: part for name, part in scores.items() if name != NETWORK}:
            alone = scores[NETWORK], self.model.path_weights(linear)
            totals["correct_alone"] = tf.stack([total(_is_right(part, labels)) for part in alone])
        # A segment sum drops negative ids, and with them the rows of unseen labels.
        classes, ones = len(self.labels), tf.ones_like(right)
        predicted = tf.where(outside, -1, predicted)
        totals["support"] = tf.math.unsorted_segment_sum(ones, labels, classes)
        totals["predicted"] = tf.math.unsorted_segment_sum(ones, predicted, classes)
        totals["hits"] = tf.math.unsorted_segment_sum(right, labels, classes)
        if classes <= confusion.MOST_LABELS:
            cells = tf.math.unsorted_segment_sum(ones, labels * classes + predicted, classes**2)
            totals["confusion"] = tf.reshape(cells, [classes, classes])
        return totals


def balancing_weights(counts: np.ndarray) -> np.ndarray:
    """Gives each label that has rows the same total weight, and the mean row a weight of 1."""
    return (counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)


def _at(values: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Takes from float32 [batch, outputs] each row's value for its label."""
    cells = tf.range(tf.size(labels)) * values.shape[1] + labels
    return gather_densely(tf.reshape(values, [-1]), cells)


def _is_right(scores: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.equal(tf.argmax(scores, axis=1), tf.cast(labels, tf.int64)), tf.float64)
