"""Using a translator's export."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfgcnn.base.formatting import Metrics, utf8
from tfgcnn.base.log import cut_note, limit_note, logger, progress
from tfgcnn.data.scanning import ScannedData
from tfgcnn.data.sources import Texts
from tfgcnn.engine.opened import OpenedModel, Signatures, in_batches
from tfgcnn.engine.text.tokenizer import split
from tfgcnn.runs.exports import record_of
from tfgcnn.tasks.lm.running import UNKNOWN_WORD
from tfgcnn.tasks.translate.examples import Decoding
from tfgcnn.tasks.translate.metrics import compared
from tfgcnn.tasks.translate.serving import results_of
from tfgcnn.tasks.translate.text import JOINERS, spaced_words


class ExportedTranslator(OpenedModel):
    source: Signatures

    def __init__(self, source: Signatures) -> None:
        self.source, self.record = source, record_of(source.metadata)

    def predict(
        self, rows: Sequence[Texts], batch_size: int | None = None, **settings: int
    ) -> list[dict[str, Any]]:
        decoding, results = self._decoding(settings)._asdict(), []
        for texts in in_batches((text for (text,) in rows), batch_size):
            results += results_of(self.source.call("search", text=utf8(texts), **decoding))
        return results

    def evaluate(
        self, data: ScannedData, batch_size: int | None = None, **settings: Any
    ) -> Metrics:
        """There is no loss: no signature scores a given target."""
        metadata, decoding = self.source.metadata, self._decoding(settings)
        outputs, targets, cut, stopped = [], [], 0, 0
        for rows in in_batches(progress(data.rows(), "Evaluating", "row", data.size), batch_size):
            results = self.predict([row.texts for row in rows], batch_size, **settings)
            outputs += self._written_tokens([result["output"] for result in results])
            targets += _tokens([str(row.label) for row in rows], metadata.tokens)
            cut += sum(result["truncated"] for result in results)
            stopped += sum(result["hit_limit"] for result in results)
        if cut:
            logger.warning(cut_note(data.name, cut, data.size, metadata.max_length))
        if stopped:
            logger.warning(limit_note(stopped, data.size, decoding.max_new_tokens))
        return {
            "count": data.size,
            **compared(outputs, targets, JOINERS[metadata.tokens]),
            **decoding._asdict(),
            "hit_limit": stopped,
        }

    def _decoding(self, given: dict[str, int]) -> Decoding:
        usual = Decoding(self.record.config.target.beam_size, self.record.output_limit or 0)
        return usual._replace(**given)

    def _written_tokens(self, outputs: Sequence[str]) -> list[list[str]]:
        if (kind := self.source.metadata.tokens) != "word":
            return _tokens(outputs, kind)
        # The tokenizer would split the unknown mark in three.
        parts = [output.split(UNKNOWN_WORD) for output in outputs]
        tokens = iter(_tokens([part for own in parts for part in own], kind))
        return [[one for _ in own for one in (UNKNOWN_WORD, *next(tokens))][1:] for own in parts]


def _tokens(texts: Sequence[str], kind: str) -> list[list[str]]:
    if kind == "subword":
        return list(map(spaced_words, texts))
    rows = split(tf.constant(utf8(texts), tf.string), kind).to_list()
    return [[token.decode() for token in row] for row in rows]
