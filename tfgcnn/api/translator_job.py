"""Setting a translator up to train, and using a trained one."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.api.job import Setup, TrainedModel
from tfgcnn.api.prepare import Part, prepare, tokenized
from tfgcnn.config import Config
from tfgcnn.data.survey import Survey
from tfgcnn.notes import limit_note, logger
from tfgcnn.runs.export import add_version
from tfgcnn.tasks.batches import EVALUATION_BATCH, OrderedBatches, ShuffledBatches
from tfgcnn.tasks.task import Batches, Metrics
from tfgcnn.tasks.translate import Decoding, Translate, Translations
from tfgcnn.tasks.translate_serving import TranslatorServing
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.vocabulary import END_ID, FIRST_WORD_ID
from tfgcnn.training.devices import Devices

_FIELDS = ("output", "log_probability", "truncated", "hit_limit")


class TrainedTranslator(TrainedModel[Translate]):
    @staticmethod
    def set_up(
        splits: Mapping[str, Survey], config: Config, devices: Devices, fold: int | None
    ) -> Setup:
        parts = prepare(splits, config, team=devices.team).parts
        train = parts.pop("train")
        lexicon = Lexicon(
            train.vocabulary(config.text, 0), written=train.vocabulary(config.text, 1)
        )
        longest = min(int(train.store.sides[1].lengths(train.rows).max()), config.text.max_length)
        decoding = Decoding(config.target.beam_size, config.target.max_new_tokens or 2 * longest)
        logger.info(
            f"Words: {len(lexicon.vocabulary.words):,} source, {len(lexicon.written.words):,} "
            f"target. Outputs stop after {decoding.max_new_tokens:,} tokens (--max_new_tokens)."
        )
        examples = _examples(train, lexicon, config, None)
        times = train.store.word_counts(train.rows, side=1)
        counts = np.bincount(examples.target_ids, times, minlength=lexicon.written.size)
        counts[END_ID] = len(train.rows)
        with devices.strategy.scope():
            task = Translate(config, lexicon, counts, devices.precision)
        batches: dict[str, Batches] = {
            split: OrderedBatches(_examples(part, lexicon, config, decoding), EVALUATION_BATCH)
            for split, part in parts.items()
        }
        training = config.training
        batches["train"] = ShuffledBatches(examples, training.batch_size, training.seed)
        return Setup(task, lexicon, [], batches, output_limit=decoding.max_new_tokens)

    def _new_task(self) -> Translate:
        return Translate(self.record.config, self.lexicon)

    def word_vectors(self, most: int) -> np.ndarray:
        return self.task.model.embedding.table.numpy()[FIRST_WORD_ID:][:most]

    @functools.cached_property
    def _serving(self) -> TranslatorServing:
        return TranslatorServing(self.task)

    def decoding(self, **given: int) -> Decoding:
        own = Decoding(self.record.config.target.beam_size, self.record.output_limit or 0)
        return own._replace(**given)

    def measure(self, batches: Batches) -> Metrics:
        with tf.device(self._devices.names[0]):
            metrics = super().measure(batches)
        if stopped := metrics["hit_limit"]:
            logger.warning(limit_note(stopped, metrics["count"], metrics["max_new_tokens"]))
        return metrics

    def evaluate(self, data: Survey, batch_size: int | None, **settings: int) -> Metrics:
        config = self.record.config
        part = tokenized(data, config.text, [], cache=False)
        examples = _examples(part, self.lexicon, config, self.decoding(**settings))
        return self.measure(OrderedBatches(examples, batch_size or EVALUATION_BATCH))

    def predict(
        self, sides: Sequence[Sequence[bytes]], batch_size: int | None, **settings: int
    ) -> list[dict[str, Any]]:
        decoding, search = self.decoding(**settings), self._serving.search.get_concrete_function()

        def answer(texts: tf.Tensor) -> list[dict[str, Any]]:
            found = search(texts, *map(tf.constant, decoding))
            rows = zip(*(found[name].numpy().tolist() for name in _FIELDS), strict=True)
            return [dict(zip(_FIELDS, (text.decode(), *rest), strict=True)) for text, *rest in rows]

        most = min(batch_size or EVALUATION_BATCH, self.task.search_rows(decoding.beam_size))
        return self._by_length(answer, sides, most)

    def export(self, parent: Path, **settings: Any) -> Path:
        signatures = self._serving.signatures(self.decoding(**settings))
        return add_version(self._serving, signatures, parent)


def _examples(
    part: Part, lexicon: Lexicon, config: Config, decoding: Decoding | None
) -> Translations:
    ids = lexicon.vocabulary.ids(part.store.words), lexicon.written.ids(part.store.words)
    return Translations(part.store, part.rows, *ids, config.text.max_length, decoding)
