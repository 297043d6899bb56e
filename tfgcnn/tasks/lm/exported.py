"""Using a language model's export."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import Metrics, utf8
from tfgcnn.data.corpus import Corpus
from tfgcnn.data.sources import Texts
from tfgcnn.engine.opened import OpenedModel, Signatures, in_batches
from tfgcnn.runs.exports import record_of
from tfgcnn.tasks.lm.running import with_line_feeds
from tfgcnn.tasks.lm.serving import results_of
from tfgcnn.tasks.lm.task import loss_metrics

_PIECE_CHARACTERS = 1 << 22


class ExportedLanguageModel(OpenedModel):
    source: Signatures

    def __init__(self, source: Signatures) -> None:
        self.source, self.record = source, record_of(source.metadata)

    def with_neural_cache(self, wanted: bool) -> OpenedModel:
        raise UserError(
            f"{arg('neural_cache', wanted)} does not apply to an export, which was written with or "
            "without its cache.",
            f"Leave it out, or give it to export with the run's folder as {arg('run_dir')}.",
        )

    def score(self, rows: Sequence[Texts], batch_size: int | None = None) -> list[dict[str, Any]]:
        batches = in_batches((text for (text,) in rows), batch_size)
        outputs = (self.source.call("serving_default", text=utf8(texts)) for texts in batches)
        return [result for batch in outputs for result in results_of(batch)]

    def generate(self, prompt: str, **settings: Any) -> Iterator[str]:
        """The signature gives the whole continuation at once."""
        if text := self.source.call("sample", prompt=utf8([prompt]), **settings)["output"][0]:
            yield text.decode()

    def evaluate(self, data: Corpus, **settings: Any) -> Metrics:
        """Scores long pieces as single texts, so that a line is read after those before it."""
        if settings:
            raise UserError(
                f"{arg(next(iter(settings)))} does not apply to a language model's export, which "
                "chooses its own windows.",
                "Leave it out.",
            )
        kind, totals = self.source.metadata.tokens, collections.defaultdict[str, float](float)
        for piece in _pieces(data):
            for name, value in self._totals(piece).items():
                totals[name] += value
        sums = {"count": totals["tokens"], "loss": -totals["log_probability"]}
        if "bits" in totals:
            spelling_loss = totals["bits"] * math.log(2) - sums["loss"]
            sums.update(unknown=totals["unknown"], bytes=totals["bytes"])
            sums.update(spelling_loss=spelling_loss)
        if "bits_without_cache" in totals:
            sums["loss_without_cache"] = totals["bits_without_cache"] * math.log(2) - spelling_loss
        return loss_metrics(sums, kind)

    def _totals(self, piece: str) -> dict[str, float]:
        """A corpus is measured as it is, padding and all."""
        text = utf8([piece.removesuffix("\n")])  # Scoring adds a line end.
        size = len(
            with_line_feeds(tf.constant(*utf8([piece])), self.source.metadata.tokens).numpy()
        )
        try:
            outputs = self.source.call("evaluate", text=text)
        except KeyError:  # Before that signature, the default one counted padding.
            outputs = self.source.call("serving_default", text=text)
        totals = {name: float(values[0]) for name, values in outputs.items()}
        if "bits_per_byte" in totals:
            totals["bits"] = totals["bits_per_byte"] * size
        return {**totals, "bytes": size}


def _pieces(data: Corpus) -> Iterator[str]:
    """Runs of whole lines, few enough to fit in memory. Each shard ends a line."""
    lines, size = [], 0
    for line in data.lines():
        lines.append(line if line.endswith(("\n", "\r")) else line + "\n")
        size += len(line)
        if size > _PIECE_CHARACTERS:
            yield "".join(lines)
            lines, size = [], 0
    if lines:
        yield "".join(lines)
