"""Using a trained translator."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import limit_note, logger
from tfgcnn.data.scanning import ScannedData, warn_of_trained_rows
from tfgcnn.data.sources import Texts
from tfgcnn.engine.batches import EVALUATION_BATCH, OrderedBatches
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.engine.trained import Servable, TrainedModel
from tfgcnn.inference.metadata import Metadata
from tfgcnn.runs.report.findings import Case, Findings
from tfgcnn.tasks.rows import Part, prepare, tokenized
from tfgcnn.tasks.translate.examples import Decoding
from tfgcnn.tasks.translate.lexicon import TranslatorLexicon
from tfgcnn.tasks.translate.pieces import in_pieces
from tfgcnn.tasks.translate.serving import TranslatorServing, results_of
from tfgcnn.tasks.translate.setup import set_up, translations_of
from tfgcnn.tasks.translate.task import TranslatorTask


class TrainedTranslator(TrainedModel[TranslatorTask, TranslatorLexicon]):
    lexicon_class = TranslatorLexicon
    set_up = staticmethod(set_up)

    def _new_task(self) -> TranslatorTask:
        return TranslatorTask(self.record.config, self.lexicon)

    def word_vectors(self, most: int) -> np.ndarray:
        return self.task.model.embedding.embeddings.numpy()[FIRST_WORD_ID:][:most]

    @functools.cached_property
    def _serving(self) -> TranslatorServing:
        return TranslatorServing(self.task)

    def decoding(self, **given: int) -> Decoding:
        usual = Decoding(self.record.config.target.beam_size, self.record.output_limit or 0)
        return usual._replace(**given)

    def measure(self, batches: Batches) -> Metrics:
        with tf.device(self._devices.names[0]):
            metrics = super().measure(batches)
        if stopped := metrics["hit_limit"]:
            logger.warning(limit_note(stopped, metrics["count"], metrics["max_new_tokens"]))
        return metrics

    def batches_of(
        self, data: ScannedData, batch_size: int | None = None, **settings: Any
    ) -> Batches:
        part = tokenized(data, self.record.config.text, [], cache=False)
        warn_of_trained_rows(data, part.store.keys, self.lexicon.texts)
        return self._batches(part, batch_size, self.decoding(**settings))

    def held_out(self, train: ScannedData, **settings: Any) -> Batches | None:
        part = prepare({"train": train}, self.record.config).parts.get("valid")
        return self._batches(part, None, self.decoding(**settings)) if part else None

    def _batches(self, part: Part, batch_size: int | None, decoding: Decoding) -> Batches:
        if (text := self.record.config.text).tokens == "subword":
            part = part._replace(store=in_pieces(part, self.lexicon.vocabulary, text.max_length))
        examples = translations_of(part, self.lexicon, self.record.config, decoding)
        return OrderedBatches(examples, batch_size or EVALUATION_BATCH)

    def predict(
        self, rows: Sequence[Texts], batch_size: int | None = None, **settings: int
    ) -> list[dict[str, Any]]:
        decoding = map(tf.constant, self.decoding(**settings))
        search = functools.partial(self._searched, tuple(decoding))
        return self._in_batches(search, rows, batch_size)

    def _searched(self, decoding: tuple[tf.Tensor, ...], texts: tf.Tensor) -> list[dict[str, Any]]:
        return results_of(self._serving.search.get_concrete_function()(texts, *decoding))

    def findings(self, data: ScannedData | None, batches: Any, with_texts: bool) -> Findings | None:
        if data is None or batches is None:
            return None
        rows = list(data.rows_at(batches.examples.samples.tolist())) if with_texts else []
        results = self.predict([row.texts for row in rows])
        pairs = zip(rows, results, strict=True)
        return Findings(
            [Case(row, str(row.label), result["output"], result) for row, result in pairs]
        )

    def metadata(self, **settings: Any) -> Metadata:
        return dataclasses.replace(super().metadata(), **self.decoding(**settings)._asdict())

    def servable(self, quantized: bool = False, **settings: Any) -> Servable:
        serving = TranslatorServing(self._int8_task) if quantized else self._serving
        return Servable(serving, serving.signatures(self.decoding(**settings)))
