"""Using a trained classifier."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfgcnn.api.classifier_setup import set_up
from tfgcnn.api.job import TrainedModel
from tfgcnn.api.prepare import tokenized
from tfgcnn.data.survey import Survey, utf8
from tfgcnn.notes import logger
from tfgcnn.runs.export import add_version
from tfgcnn.tasks.batches import EVALUATION_BATCH, UNSEEN_LABEL, OrderedBatches, group_by_length
from tfgcnn.tasks.calibration import fit_mix
from tfgcnn.tasks.classify import Classify, balancing_weights
from tfgcnn.tasks.serving import Serving
from tfgcnn.tasks.task import Metrics
from tfgcnn.text.vocabulary import FIRST_WORD_ID

# The most rows, and scores of one path, to fit the mix on.
_CALIBRATION_ROWS, _CALIBRATION_SCORES = 20_000, 4_000_000


class TrainedClassifier(TrainedModel[Classify]):
    set_up = staticmethod(set_up)

    def _new_task(self) -> Classify:
        record = self.record
        return Classify(record.config, self.lexicon, record.labels, encoder=record.encoder)

    def _copy(self, arrays: dict[str, np.ndarray]) -> Classify:
        task = super()._copy(arrays)
        if self.record.mix:
            task.model.mix.set(self.record.mix)
        return task

    @functools.cached_property
    def _serving(self) -> Serving:
        return Serving(self.task, self.record.config.target.threshold)

    def calibrate(self, valid: OrderedBatches) -> None:
        target, examples, mix = self.record.config.target, valid.examples, self.task.model.mix
        if self.record.mix or not target.calibrate:
            return
        rows = examples.rows[examples.labels(examples.rows) != UNSEEN_LABEL]
        most = min(_CALIBRATION_ROWS, _CALIBRATION_SCORES // len(self.record.labels))
        rows = np.random.RandomState(0).permutation(rows)[:most]
        batches = OrderedBatches(dataclasses.replace(examples, rows=rows), EVALUATION_BATCH)
        parts, labelled = [], []
        with tf.device(self._devices.names[0]):
            for number in range(batches.per_epoch):
                batch = {name: tf.constant(array) for name, array in batches(number).items()}
                parts.append(self.task.model.scores(self.task.features(batch)))
                labelled.append(batch["label"])
        scores = {name: np.concatenate([part[name] for part in parts]) for name in mix.first}
        labels = np.concatenate(labelled)
        row_weights = np.ones(len(labels))
        if target.class_weight == "balanced":
            row_weights = balancing_weights(np.bincount(labels))[labels]
        fitted = fit_mix(scores, labels, row_weights, mix.first)
        mix.set(fitted)
        self.record = dataclasses.replace(self.record, mix=fitted)
        shares = ", ".join(f"{name} {w / sum(fitted.values()):.2f}" for name, w in fitted.items())
        logger.info(
            f"Fitted on the validation data: temperature {1 / sum(fitted.values()):.2f}"
            + (f"; weights {shares.replace('_', ' ')}." if len(fitted) > 1 else ".")
        )

    def word_vectors(self, most: int) -> np.ndarray:
        words = self.lexicon.vocabulary.words[:most]
        tokens = {"ids": FIRST_WORD_ID + tf.range(len(words))[None]}
        if self.lexicon.reads_spellings:
            tokens["spellings"] = tf.constant([utf8(words)])
        features = self.task.features(tokens)
        return self.task.model.embedding(features).numpy()[features["places"][0]]

    def evaluate(self, data: Survey, batch_size: int | None, threshold: float) -> Metrics:
        labels = self.record.labels
        part = tokenized(data, self.record.config.text, labels, cache=False)
        examples = part.examples(self.lexicon, labels)
        return self.measure(OrderedBatches(examples, batch_size or EVALUATION_BATCH, threshold))

    def predict(
        self, texts: Sequence[bytes], batch_size: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns float32 [texts, labels] probabilities, and bool [texts]: which were cut."""
        probabilities = np.zeros((len(texts), len(self.record.labels)), np.float32)
        truncated = np.zeros(len(texts), bool)
        # A text's bytes stand in for its tokens, which are not known yet.
        sizes = np.minimum([len(text) for text in texts], self.record.config.text.max_length)
        with tf.device(self._devices.names[0]):
            for group in group_by_length(sizes, batch_size or EVALUATION_BATCH):
                outputs = self._serving.serve(tf.constant([texts[index] for index in group]))
                probabilities[group] = outputs["probabilities"].numpy()
                truncated[group] = outputs["truncated"].numpy()
        return probabilities, truncated

    def export(self, parent: Path, threshold: float | None = None) -> Path:
        serving = self._serving if threshold is None else Serving(self.task, threshold)
        return add_version(serving, {"serving_default": serving.serve}, parent)
