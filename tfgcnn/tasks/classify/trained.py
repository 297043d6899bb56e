"""Using a trained classifier."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.base import tf_setup
from tfgcnn.base.formatting import Metrics, utf8
from tfgcnn.base.log import logger
from tfgcnn.data.scanning import ScannedData, warn_of_trained_rows
from tfgcnn.data.sources import Texts
from tfgcnn.engine.batches import EVALUATION_BATCH, OrderedBatches
from tfgcnn.engine.opened import Embedded
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.engine.trained import Servable, TrainedModel
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.predictor import Predictor
from tfgcnn.inference.targets import target_of
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.runs.report.findings import Findings
from tfgcnn.settings.catalog import TARGETS, class_of
from tfgcnn.tasks.classify.answers import values_of
from tfgcnn.tasks.classify.calibration import Scored
from tfgcnn.tasks.classify.cascade import Cascade, can_cascade, fit_cascade, linear_and_full
from tfgcnn.tasks.classify.core_model import native_model
from tfgcnn.tasks.classify.evaluation import evaluate, metrics_on
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.findings import Tally
from tfgcnn.tasks.classify.freezing import freeze
from tfgcnn.tasks.classify.keras_model import keras_model
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.classifier import NETWORK
from tfgcnn.tasks.classify.serving import Serving
from tfgcnn.tasks.classify.setup import set_up
from tfgcnn.tasks.classify.short_texts import fit_length_factors
from tfgcnn.tasks.classify.targets.multi_label import MultiLabel
from tfgcnn.tasks.classify.task import ClassifierTask, Labelled
from tfgcnn.tasks.classify.text_vectors import TextVectors
from tfgcnn.tasks.classify.thresholds import tuned_thresholds
from tfgcnn.tasks.classify.warm_start import WarmStart
from tfgcnn.tasks.rows import Part, prepare, tokenized

# The most rows, and scores of one path, to fit the mix on.
_CALIBRATION_ROWS, _CALIBRATION_SCORES = 20_000, 4_000_000
# Explaining a text costs about the square of its length. The report stops at this sum of those.
_EXPLAINED_SQUARES = 10_000**2
_LINEAR_NAMES = {"margins": "SVM", "naive_bayes": "naive Bayes"}


class TrainedClassifier(TrainedModel[ClassifierTask, ClassifierLexicon]):
    lexicon_class = ClassifierLexicon
    set_up = staticmethod(set_up)

    def _new_task(self) -> ClassifierTask:
        record = self.record
        task = class_of(TARGETS[record.config.target.target])
        return task(
            record.config,
            self.lexicon,
            record.labels,
            encoder=record.encoder,
            network_graph=record.network_graph,
        )

    def _copy(self, arrays: dict[str, np.ndarray]) -> ClassifierTask:
        return self._as_fitted(super()._copy(arrays))

    def _as_fitted(self, task: ClassifierTask) -> ClassifierTask:
        if self.record.mix:
            task.model.path_weights.set(self.record.mix)
        if self.record.length_factors:
            task.model.length_factors = np.array(self.record.length_factors, np.float32)
        if self.record.thresholds and isinstance(task, MultiLabel):
            task.set_thresholds(self.record.thresholds)
        if self.record.abstention:
            task.abstention = Thresholds(**self.record.abstention)
        return task

    @functools.cached_property
    def _frozen(self) -> FrozenClassifier:
        """So `calibrate` and `keep_thresholds` must come before any prediction."""
        return freeze(self.record, self.lexicon, self.arrays())

    def frozen(self, quantized: bool = False, **settings: Any) -> FrozenClassifier:
        """As an export has it, with those settings built in."""
        frozen = dataclasses.replace(self._frozen, metadata=self.metadata(**settings))
        return frozen.quantized() if quantized else frozen

    def keras_model(self) -> keras.Model:
        return keras_model(self._frozen)

    @functools.cached_property
    def _serving(self) -> Serving:
        return Serving(self._frozen, self._devices.names[0])

    @functools.cached_property
    def _int8_serving(self) -> Serving:
        return Serving(self._frozen.quantized(), self._devices.names[0])

    @functools.cached_property
    def _vectors(self) -> TextVectors:
        return TextVectors(self._frozen, self._devices.names[0])

    def embed(self, rows: Sequence[Texts]) -> Embedded:
        return self._vectors.embed(rows)

    @functools.cached_property
    def predictor(self) -> Predictor:
        """The native core's, if that covers the model and no GPU was asked for."""
        is_plain = self.device != "gpu" and self.lexicon.rare_words is not None
        return Predictor((native_model(self._frozen) if is_plain else None) or self._serving)

    def calibrate(self, valid: Labelled) -> None:
        mixes = self.record.config.target.calibrate and not self.record.mix
        tunes = self.task.target.several and not self.record.thresholds
        examples = valid.examples.in_scope()
        if mixes:
            self._fit_mix(examples)
        if mixes and can_cascade(self.task):
            cascade = fit_cascade(self.task, *self.path_scores(examples))
            self._note(cascade=cascade._asdict())
        if tunes:
            self._tune_thresholds(examples)

    def _fit_mix(self, valid: Examples) -> None:
        first = self.task.model.path_weights.first
        fitted = self.task.fit_path_weights(self.path_scores(valid), first)
        self._note(mix=fitted)
        names = {NETWORK: self.record.config.model.model, **_LINEAR_NAMES}
        shown = ", ".join(f"{names[name]} {weight:.2f}" for name, weight in fitted.items())
        logger.info(f"Weights fitted on the validation data: {shown}.")
        with tf.device(self._devices.names[0]):
            self._note(length_factors=fit_length_factors(self.task, valid))

    def _tune_thresholds(self, valid: Examples) -> None:
        scores, targets, weights = self.path_scores(valid)
        tuned = tuned_thresholds(self.task.model.path_weights(scores).numpy(), targets, weights)
        flags = self.record.config.model
        if flags.earlier_run and not flags.drop_labels:
            # A label that the data lacks keeps the earlier run's threshold.
            earlier = self.task.model.thresholds.values.numpy().astype(float).round(3)
            in_data = np.isin(np.arange(len(tuned)), valid.label_ids)
            tuned = np.where(in_data, tuned, earlier).tolist()
        self._note(thresholds=tuned)
        logger.info(f"Thresholds tuned on the validation data: {min(tuned)} to {max(tuned)}.")

    def _note(self, **fitted: Any) -> None:
        """Puts what has been fitted in the record, and in the model."""
        self.record = dataclasses.replace(self.record, **fitted)
        self._as_fitted(self.task)

    def keep_thresholds(self, chosen: Thresholds) -> None:
        """Makes them the run's own."""
        if (target := dataclasses.replace(self.task.target, thresholds=chosen)).several:
            self._note(thresholds=target.built_in.by_label)
        else:
            self._note(abstention=chosen._asdict())

    def held_out_answers(
        self, valid: Labelled, cascade: Cascade | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the targets, both [rows, labels], of what `path_scores` takes."""
        scores, targets, _ = self.path_scores(valid.examples)
        linear, logits = linear_and_full(self.task, scores)
        logits = cascade.logits(linear, logits)[0] if cascade else logits
        return values_of(self.task.target, tf.constant(logits, tf.float32)).numpy(), targets

    def path_scores(self, examples: Examples) -> Scored:
        """For as many of the rows as memory allows."""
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
        weights = batches.examples.weights(rows).astype(np.float64)
        return Scored(scores, examples.targets(rows), weights)

    def word_vectors(self, most: int) -> np.ndarray:
        words = self.lexicon.vocabulary.words[:most]
        tokens = {"ids": FIRST_WORD_ID + tf.range(len(words))[None]}
        if self.lexicon.reads_spellings:
            tokens["spellings"] = tf.constant([utf8(words)], tf.string)
        features = self.task.features(tokens)
        return self.task.model.embedding(features).numpy()[features["places"][0]]

    def batches_of(
        self, data: ScannedData, batch_size: int | None = None, **settings: Any
    ) -> Labelled:
        part = tokenized(data, self.record.config.text, self.record.labels, cache=False)
        warn_of_trained_rows(data, part.store.keys, self.lexicon.texts)
        return self._batches(part, batch_size, **settings)

    def held_out(self, train: ScannedData, **settings: Any) -> Labelled | None:
        config = self.record.config
        known = WarmStart.of(config.model).lexicon.texts
        part = prepare({"train": train}, config, self.record.fold, known).parts.get("valid")
        return self._batches(part, None, **settings) if part else None

    def _batches(
        self, part: Part, batch_size: int | None, threshold: float | None = None
    ) -> Labelled:
        if threshold is None:
            threshold = self.record.config.target.threshold or None
        examples = Examples.of(part, self.lexicon, self.record.labels, threshold)
        return OrderedBatches(examples, batch_size or EVALUATION_BATCH)

    def evaluate(self, data: ScannedData, **settings: Any) -> Metrics:
        return evaluate(self, data, **settings)

    def measure_export(
        self, data: ScannedData, batches: Any, quantized: bool, **settings: Any
    ) -> Metrics:
        predictor = Predictor(self._int8_serving) if quantized else self.predictor
        with tf_setup.hushed(logger):  # Making the batches has warned of cut texts.
            rows = data.rows_at(batches.examples.rows.tolist())
            return metrics_on(predictor, data, rows, **settings)

    def weight_bytes(self, quantized: bool) -> int:
        return self.frozen(quantized).weight_bytes

    def findings(
        self, data: ScannedData | None, batches: Labelled | None, with_texts: bool
    ) -> Findings | None:
        if data is None or batches is None:
            return None
        target, places = self.predictor.target, batches.examples.in_scope().rows
        tally, rows = Tally(target, len(places)), data.rows_at(places.tolist())
        top_k = None if target.several else 1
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

    def servable(self, quantized: bool = False, **settings: Any) -> Servable:
        serving = self._int8_serving if quantized else self._serving
        return serving.servable(self.metadata(**settings))

    def metadata(self, **settings: Any) -> Metadata:
        """An export may have chosen its own `thresholds`."""
        own = self._frozen.metadata
        target = target_of(own).under(settings.get("threshold"))
        if chosen := settings.get("thresholds"):
            target = dataclasses.replace(target, thresholds=chosen)
        reject_label = settings.get("reject_label", own.reject_label)
        return dataclasses.replace(
            own.with_thresholds(target.built_in), reject_label=reject_label, drift=self.record.drift
        )
