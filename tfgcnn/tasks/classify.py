"""Classification: one label for each text."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.config import USUAL_LENGTHS, Config, ModelConfig
from tfgcnn.models.classifier import Classifier
from tfgcnn.models.noise import Noise
from tfgcnn.tasks import confidence, confusion, label_metrics
from tfgcnn.tasks.batches import UNSEEN_LABEL, LabelledBatches
from tfgcnn.tasks.task import EACH, Adagrad, Metrics, Pace, Tensors, Totals
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.word_features import WordFeatures

# For gradients summed over a batch. The large start makes the steps of a rare n-gram plain gradient
# descent, which tends to the small weights that a support vector machine has.
_MARGINS = Adagrad(rate=0.45, first_square=10.0)
# Adam would move a subword that one word has as far as one that thousands share.
_SUBWORDS = Adagrad(rate=0.3, first_square=1e-5)
_ENCODER_PACE = Pace(0.3)


class Classify:
    """The `Task` of a classifier."""

    unit, speed_name = "text", "examples_per_second"
    usual_length = USUAL_LENGTHS["classify"]

    def __init__(
        self,
        config: Config,
        lexicon: Lexicon,
        labels: Sequence[str],
        training_dtype: str = "float32",
        encoder: ModelConfig | None = None,
        label_counts: np.ndarray | None = None,
    ) -> None:
        """`label_counts`, of the training rows, are needed only to train with balanced classes."""
        self.config, self.lexicon, self.labels = config, lexicon, list(labels)
        self.features = WordFeatures(lexicon)
        self.model = Classifier(
            config.model, lexicon, len(labels), config.training.seed, training_dtype, encoder
        )
        self._class_weights = np.ones(len(labels), np.float32)
        if config.target.class_weight == "balanced" and label_counts is not None:
            self._class_weights = balancing_weights(label_counts)

    @property
    def updates(self) -> Mapping[str, Pace | Adagrad]:
        updates: dict[str, Pace | Adagrad] = {}
        embedding = self.model.embedding
        if embedding.table is not None:
            updates[embedding.table.name] = Pace(self.config.training.embedding_rate)
        if embedding.subwords is not None:
            updates[embedding.subwords.name] = _SUBWORDS
        if self.model.encoder is not None:
            updates.update({weight.name: _ENCODER_PACE for weight in self.model.encoder.weights})
        if self.model.linear is not None:
            square = _MARGINS.first_square / self.config.training.batch_size**2
            own = _MARGINS._replace(first_square=square)
            updates.update({weight.name: own for weight in self.model.linear.trainable_weights})
        return updates

    def first_state(self, batches: LabelledBatches) -> Tensors:
        return {}

    def step(self, batch: Tensors, state: Tensors, noise: Noise | None) -> tuple[Tensors, Tensors]:
        """In training, the loss and accuracy are those of the convolutions."""
        scores, labels = self.model.scores(self.features(batch), noise), batch["label"]
        logits = self.model.mix(scores) if noise is None else scores["convolutions"]
        seen = tf.cast(tf.not_equal(labels, UNSEEN_LABEL), tf.float64)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
        right = _is_right(logits, labels)
        totals = {
            "count": tf.cast(tf.size(labels), tf.float64),
            "seen": tf.reduce_sum(seen),
            "loss": tf.reduce_sum(tf.cast(losses, tf.float64) * seen),
            "correct": tf.reduce_sum(right),
        }
        if noise is not None:
            return {**totals, "objective": self._objective(scores, labels, noise)}, state
        totals[EACH + "right"] = right
        totals[EACH + "confidence"] = tf.reduce_max(tf.nn.softmax(logits), axis=1)
        if self.model.linear is not None:
            alone = scores.pop("convolutions"), self.model.mix(scores)
            totals["correct_alone"] = tf.stack([tf.reduce_sum(_is_right(s, labels)) for s in alone])
        # A segment sum drops negative ids, and with them the rows of unseen labels.
        classes, ones = len(self.labels), tf.ones_like(seen)
        predicted = tf.argmax(logits, axis=1, output_type=tf.int32)
        totals["support"] = tf.math.unsorted_segment_sum(ones, labels, classes)
        totals["predicted"] = tf.math.unsorted_segment_sum(ones, predicted, classes)
        totals["hits"] = tf.math.unsorted_segment_sum(right, labels, classes)
        if classes <= confusion.MOST_LABELS:
            cells = tf.math.unsorted_segment_sum(ones, labels * classes + predicted, classes**2)
            totals["confusion"] = tf.reshape(cells, [classes, classes])
        return totals, state

    def _objective(self, scores: Tensors, labels: tf.Tensor, noise: Noise) -> tf.Tensor:
        """Each path has a loss of its own: trained together, the quicker would starve the other."""
        targets = tf.one_hot(labels, len(self.labels))
        weights = tf.gather(self._class_weights, labels)
        losses = -weights * tf.reduce_sum(targets * tf.nn.log_softmax(scores["convolutions"]), 1)
        if "margins" in scores:
            hinges = tf.square(tf.nn.relu(1 - (2 * targets - 1) * scores["margins"]))
            # So that a row counts the same in a short batch, although the trainer takes a mean.
            fullness = tf.cast(noise.global_rows, tf.float32) / self.config.training.batch_size
            losses += fullness * weights * tf.reduce_sum(hinges, axis=1)
        return tf.reduce_sum(tf.cast(losses + self.model.penalty(), tf.float64))

    def metrics(self, totals: Totals, batches: LabelledBatches) -> Metrics:
        metrics = label_metrics.from_totals(totals, self.labels, batches.examples.unseen_labels)
        if EACH + "right" in totals:
            by_row = totals[EACH + "confidence"], totals[EACH + "right"]
            metrics.update(confidence.metrics(*by_row, batches.threshold))
        if "correct_alone" in totals:
            shares = (totals["correct_alone"] / totals["count"]).tolist()
            metrics["accuracy_alone"] = dict(zip(("convolutions", "linear"), shares, strict=True))
        return metrics

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        if "confusion" not in totals:
            return {}
        matrix = totals["confusion"].astype(np.int64)
        return {
            "confusion_matrix": confusion.table(matrix, self.labels),
            "confusion_matrix_picture": confusion.picture(matrix),
        }


def balancing_weights(counts: np.ndarray) -> np.ndarray:
    """Gives each label that has rows the same total weight, and the mean row a weight of 1."""
    return (counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)


def _is_right(scores: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.equal(tf.argmax(scores, axis=1, output_type=tf.int32), labels), tf.float64)
