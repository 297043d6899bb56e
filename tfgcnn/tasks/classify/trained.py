"""Using a trained classifier."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.base.liveness import report_progress
from tfgcnn.base.log import logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.data.sources import Texts
from tfgcnn.engine.batches import EVALUATION_BATCH, OrderedBatches
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.engine.trained import Servable, TrainedModel
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.predictor import Predictor
from tfgcnn.inference.results import Results
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.runs.report.findings import Findings
from tfgcnn.settings.catalog import TARGETS, class_of
from tfgcnn.tasks.classify.cascade import Cascade, can_cascade, fit_cascade, linear_and_full
from tfgcnn.tasks.classify.compact import make_compact
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.findings import Tally
from tfgcnn.tasks.classify.models.classifier import NETWORK
from tfgcnn.tasks.classify.roles import roles_of
from tfgcnn.tasks.classify.serving import Serving
from tfgcnn.tasks.classify.setup import set_up
from tfgcnn.tasks.classify.targets.multi_label import MultiLabel
from tfgcnn.tasks.classify.targets.number import Number
from tfgcnn.tasks.classify.task import ClassifierTask, Labelled
from tfgcnn.tasks.classify.thresholds import tuned_thresholds
from tfgcnn.tasks.classify.warm_start import WarmStart
from tfgcnn.tasks.rows import Part, prepare, tokenized, warn_of_trained_rows

# The most rows, and scores of one path, to fit the mix on.
_CALIBRATION_ROWS, _CALIBRATION_SCORES = 20_000, 4_000_000
# Explaining a text costs about the square of its length. The report stops at this sum of those.
_EXPLAINED_SQUARES = 10_000**2
_LINEAR_NAMES = {"margins": "SVM", "naive_bayes": "naive Bayes"}


class TrainedClassifier(TrainedModel[ClassifierTask]):
    set_up = staticmethod(set_up)

    def _new_task(self) -> ClassifierTask:
        record = self.record
        task = class_of(TARGETS[record.config.target.target])
        return task(record.config, self.lexicon, record.labels, encoder=record.encoder)

    def _copy(self, arrays: dict[str, np.ndarray]) -> ClassifierTask:
        return self._as_fitted(super()._copy(arrays))

    def _as_fitted(self, task: ClassifierTask) -> ClassifierTask:
        if self.record.mix:
            task.model.path_weights.set(self.record.mix)
        if self.record.thresholds and isinstance(task, MultiLabel):
            task.set_thresholds(self.record.thresholds)
        if self.record.abstention:
            task.abstention = Thresholds(**self.record.abstention)
        return task

    @functools.cached_property
    def _serving(self) -> Serving:
        return Serving(self._exported, self.task.abstention)

    @functools.cached_property
    def _exported(self) -> ClassifierTask:
        with tf.device(self._devices.names[0]):
            return self._rearranged(self._copy(self._arrays()))

    def _rearranged(self, task: ClassifierTask) -> ClassifierTask:
        make_compact(task)
        return task

    def calibrate(self, valid: Labelled) -> None:
        record, mix = self.record, self.task.model.path_weights
        mixes = record.config.target.calibrate and not record.mix
        tunes = isinstance(self.task, MultiLabel) and not record.thresholds
        if not (mixes or tunes):
            return
        scores, targets, weights = self.path_scores(valid.examples.in_scope())
        if mixes:
            fitted = self.task.fit_path_weights(scores, targets, weights)
            self.record = dataclasses.replace(record, mix=fitted)
            mix.set(fitted)
            names = {NETWORK: record.config.model.model, **_LINEAR_NAMES}
            shown = ", ".join(f"{names[name]} {weight:.2f}" for name, weight in fitted.items())
            logger.info(f"Weights fitted on the validation data: {shown}.")
            if can_cascade(self.task):
                cascade = fit_cascade(self.task, scores, targets, weights)
                self.record = dataclasses.replace(self.record, cascade=cascade._asdict())
        if tunes:
            tuned = tuned_thresholds(mix(scores).numpy(), targets, weights)
            if record.config.model.init_from and not record.config.model.drop_labels:
                # A label that the data lacks keeps the earlier run's threshold.
                earlier = self.task.model.thresholds.values.numpy().astype(float).round(3)
                in_data = np.isin(np.arange(len(tuned)), valid.examples.label_ids)
                tuned = np.where(in_data, tuned, earlier).tolist()
            self.record = dataclasses.replace(self.record, thresholds=tuned)
            logger.info(f"Thresholds tuned on the validation data: {min(tuned)} to {max(tuned)}.")
        self._as_fitted(self.task)

    def keep_thresholds(self, chosen: Thresholds) -> None:
        """Makes them the run's own. It must not have predicted yet."""
        if isinstance(self.task, MultiLabel):
            self.record = dataclasses.replace(self.record, thresholds=self.task.thresholds(chosen))
        else:
            self.record = dataclasses.replace(self.record, abstention=chosen._asdict())
        self._as_fitted(self.task)

    def held_out_answers(
        self, valid: Labelled, cascade: Cascade | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the targets, both [rows, labels], of what `path_scores` takes."""
        scores, targets, _ = self.path_scores(valid.examples)
        linear, logits = linear_and_full(self.task, scores)
        logits = cascade.logits(linear, logits)[0] if cascade else logits
        answers = self.task.answers(tf.constant(logits, tf.float32), Thresholds())
        return answers["probabilities"].numpy(), targets

    def path_scores(
        self, examples: Examples
    ) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """Each path's scores, the targets and the weights, for as many rows as memory allows."""
        most = min(_CALIBRATION_ROWS, _CALIBRATION_SCORES // examples.outputs)
        rows = np.random.RandomState(0).permutation(examples.rows)[:most]
        batches = OrderedBatches(dataclasses.replace(examples, rows=rows), EVALUATION_BATCH)
        parts, order = [], []
        with tf.device(self._devices.names[0]):
            for number in range(batches.per_epoch):
                batch = {name: tf.constant(array) for name, array in batches(number).items()}
                parts.append(self.task.model.scores(self.task.features(batch)))
                order.append(batches.rows(number))
        scores = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        rows = np.concatenate(order)
        return scores, examples.targets(rows), batches.examples.weights(rows).astype(np.float64)

    def word_vectors(self, most: int) -> np.ndarray:
        words = self.lexicon.vocabulary.words[:most]
        tokens = {"ids": FIRST_WORD_ID + tf.range(len(words))[None]}
        if self.lexicon.reads_spellings:
            tokens["spellings"] = tf.constant([utf8(words)])
        features = self.task.features(tokens)
        return self.task.model.embedding(features).numpy()[features["places"][0]]

    def batches_of(
        self, data: ScannedData, batch_size: int | None = None, **settings: Any
    ) -> Labelled:
        part = tokenized(data, self.record.config.text, self.record.labels, cache=False)
        warn_of_trained_rows(part, self.lexicon.texts)
        return self._batches(part, batch_size, **settings)

    def held_out(self, train: ScannedData, **settings: Any) -> Labelled | None:
        config = self.record.config
        known = WarmStart.of(config.model.init_from).lexicon.texts
        part = prepare({"train": train}, config, self.record.fold, known).parts.get("valid")
        return self._batches(part, None, **settings) if part else None

    def _batches(
        self, part: Part, batch_size: int | None, threshold: float | None = None
    ) -> Labelled:
        if threshold is None:
            threshold = self.record.config.target.threshold or None
        examples = Examples.of(part, self.lexicon, self.record.labels, threshold)
        return OrderedBatches(examples, batch_size or EVALUATION_BATCH)

    def predict(self, rows: Sequence[Texts], **settings: Any) -> Results:
        return self.predictor.predict(rows, **settings)

    @functools.cached_property
    def predictor(self) -> Predictor:
        metadata = self.metadata()
        if isinstance(self.task, MultiLabel):  # Unlike an export, it keeps them for --threshold=0.
            metadata = dataclasses.replace(metadata, thresholds=self.task.thresholds(Thresholds()))
        return Predictor(metadata, self._outputs, functools.partial(roles_of, kind=metadata.tokens))

    def _outputs(self, *sides: list[bytes]) -> dict[str, np.ndarray]:
        """The export's, apart from its strings."""
        report_progress()
        with tf.device(self._devices.names[0]):
            outputs = self._serving.serve(*map(tf.constant, sides))
        return {
            name: output.numpy() for name, output in outputs.items() if output.dtype != tf.string
        }

    def findings(
        self, data: ScannedData | None, batches: Labelled | None, with_texts: bool
    ) -> Findings | None:
        if data is None or batches is None:
            return None
        target_type, places = self.record.config.target_type, batches.examples.in_scope().rows
        tally, rows = (
            Tally(target_type, self.record.labels, len(places)),
            data.rows_at(places.tolist()),
        )
        top_k = None if target_type == "multi_label" else 1
        while block := list(itertools.islice(rows, EVALUATION_BATCH)):
            tally.add(block, self.predict([row.texts for row in block], top_k=top_k))
        if with_texts:
            cases, longest = tally.findings.cases, 6 * self.record.config.text.max_length
            costs = [min(sum(map(len, case.row.texts)), longest) ** 2 for case in cases]
            cases = cases[: 1 + np.searchsorted(np.cumsum(costs), _EXPLAINED_SQUARES)]
            self.predictor.explain(
                [case.row.texts for case in cases], [case.result for case in cases]
            )
        return tally.findings

    def servable(self, task: ClassifierTask, **settings: Any) -> Servable:
        usual = task is self._exported and not settings
        serving = self._serving if usual else Serving(task, self._thresholds(settings))
        return Servable(serving, {"serving_default": serving.serve}, serving.inputs)

    def metadata(self, **settings: Any) -> Metadata:
        task, asked = self.task, self._thresholds(settings)
        return dataclasses.replace(
            super().metadata(),
            threshold=asked.overall,
            thresholds=task.thresholds(asked) if isinstance(task, MultiLabel) else asked.by_label,
            scope_threshold=asked.scope,
            reject_label=settings.get("reject_label", task.config.target.reject_label),
            spread=task.spread if isinstance(task, Number) else None,
            channels=task.config.model.embedding_dim,
        )

    def _thresholds(self, settings: Mapping[str, Any]) -> Thresholds:
        """An export may have chosen its own."""
        return settings.get("thresholds") or self.task.abstention.under(settings.get("threshold"))
