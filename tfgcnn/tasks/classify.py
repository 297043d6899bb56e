"""Classification: one label for each text."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.config import Config
from tfgcnn.models.classifier import Classifier
from tfgcnn.models.noise import Noise
from tfgcnn.tasks import confusion, label_metrics
from tfgcnn.tasks.batches import UNSEEN_LABEL, LabelledBatches
from tfgcnn.tasks.task import Metrics, Tensors, Totals
from tfgcnn.text.vocabulary import Vocabulary


class Classify:
    """The `Task` of a classifier."""

    unit, speed_name = "text", "examples_per_second"

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary,
        labels: Sequence[str],
        training_dtype: str = "float32",
    ) -> None:
        self.labels = list(labels)
        self.vocabulary = vocabulary
        self.max_length = config.text.max_length
        self.model = Classifier(
            config.model, vocabulary.size, len(labels), config.training.seed, training_dtype
        )

    def first_state(self, batches: LabelledBatches) -> Tensors:
        return {}

    def step(self, batch: Tensors, state: Tensors, noise: Noise | None) -> tuple[Tensors, Tensors]:
        logits = self.model({"ids": batch["ids"]}, noise=noise)
        labels = batch["label"]
        seen = tf.cast(tf.not_equal(labels, UNSEEN_LABEL), tf.float64)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
        predicted = tf.argmax(logits, axis=1, output_type=tf.int32)
        right = tf.cast(tf.equal(predicted, labels), tf.float64)
        totals = {
            "count": tf.cast(tf.size(labels), tf.float64),
            "seen": tf.reduce_sum(seen),
            "loss": tf.reduce_sum(tf.cast(losses, tf.float64) * seen),
            "correct": tf.reduce_sum(right),
        }
        if noise is not None:
            penalty = tf.cast(self.model.penalty(), tf.float64)
            return {**totals, "objective": totals["loss"] + penalty * totals["count"]}, state
        # A segment sum drops negative ids, and with them the rows of unseen labels.
        classes, ones = len(self.labels), tf.ones_like(seen)
        totals["support"] = tf.math.unsorted_segment_sum(ones, labels, classes)
        totals["predicted"] = tf.math.unsorted_segment_sum(ones, predicted, classes)
        totals["hits"] = tf.math.unsorted_segment_sum(right, labels, classes)
        if classes <= confusion.MOST_LABELS:
            cells = tf.math.unsorted_segment_sum(ones, labels * classes + predicted, classes**2)
            totals["confusion"] = tf.reshape(cells, [classes, classes])
        return totals, state

    def metrics(self, totals: Totals, batches: LabelledBatches) -> Metrics:
        return label_metrics.from_totals(totals, self.labels, batches.examples.unseen_labels)

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        if "confusion" not in totals:
            return {}
        matrix = totals["confusion"].astype(np.int64)
        return {
            "confusion_matrix": confusion.table(matrix, self.labels),
            "confusion_matrix_picture": confusion.picture(matrix),
        }
