"""Using a pretrained encoder, from its run or from its export."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.data.sources import Texts
from tfgcnn.engine.opened import Embedded, OpenedModel, Signatures
from tfgcnn.engine.trained import Servable, TrainedModel
from tfgcnn.runs.encoder_file import PIECES, EncoderFile
from tfgcnn.runs.exports import record_of
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.report.findings import Findings
from tfgcnn.tasks.classify.freezing import freeze
from tfgcnn.tasks.classify.text_vectors import TextVectors
from tfgcnn.tasks.encoder.lexicon import EncoderLexicon
from tfgcnn.tasks.encoder.setup import set_up
from tfgcnn.tasks.encoder.task import EncoderTask


class TrainedEncoder(TrainedModel[EncoderTask, EncoderLexicon]):
    lexicon_class = EncoderLexicon
    set_up = staticmethod(set_up)

    def _copy(self, arrays: dict[str, np.ndarray]) -> EncoderTask:
        """Only the weights tell how many channels the teacher has."""
        self._channels = len(arrays["output.bias"])
        return super()._copy(arrays)

    def _new_task(self) -> EncoderTask:
        return EncoderTask(self.record.config, self.lexicon, self._channels)

    @functools.cached_property
    def _vectors(self) -> TextVectors:
        """The teacher's mean and spread are folded into the output layer."""
        arrays = self.arrays()
        mean, spread = arrays.pop("mean.values"), arrays.pop("spread.values")
        arrays["output.kernel"] = spread * arrays["output.kernel"]
        arrays["output.bias"] = spread * arrays["output.bias"] + mean
        frozen = freeze(self.record, self.lexicon, arrays)
        return TextVectors(frozen, self._devices.names[0], of_outputs=True)

    def embed(self, rows: Sequence[Texts]) -> Embedded:
        return self._vectors.embed(rows)

    def servable(self, quantized: bool = False, **settings: Any) -> Servable:
        return self._vectors.servable()

    def hand_on(self, folder: RunFolder) -> None:
        words, endings = self.lexicon.vocabulary.words, self.lexicon.endings
        EncoderFile.of(self.record.config.flat(), words, endings, self.arrays()).write(
            folder.encoder
        )

    def word_vectors(self, most: int) -> np.ndarray:
        return self.arrays()[PIECES][: min(most, len(self.lexicon.vocabulary.words))]

    def findings(self, data: Any, batches: Any, with_texts: bool) -> Findings:
        return Findings()

    def batches_of(self, data: Any, batch_size: int | None = None, **settings: Any) -> NoReturn:
        _refuse_to_evaluate()

    def held_out(self, train: Any, **settings: Any) -> NoReturn:
        _refuse_to_evaluate()


class ExportedEncoder(OpenedModel):
    source: Signatures

    def __init__(self, source: Signatures) -> None:
        self.source, self.record = source, record_of(source.metadata)

    def embed(self, rows: Sequence[Texts]) -> Embedded:
        outputs = self.source.call("serving_default", text=utf8(text for (text,) in rows))
        return Embedded(outputs["vector"], outputs["truncated"])

    def evaluate(self, data: Any, **settings: Any) -> NoReturn:
        _refuse_to_evaluate()


def _refuse_to_evaluate() -> NoReturn:
    raise UserError(
        "An encoder is measured against its teacher, which only pretrain runs.",
        f"Give pretrain {arg('test_data')}, or evaluate a classifier that starts from the encoder.",
    )
