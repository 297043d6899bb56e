"""`Run.drift`, and the figures that training stores for it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfgcnn.api.opening import word_hashes
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.data.unlabelled import InputRow, OpenInput
from tfgcnn.engine.opened import OpenedModel, in_batches
from tfgcnn.inference.keys import hashes_of
from tfgcnn.inference.predictor import Predictor
from tfgcnn.review.drift import Figures, Tally, report, validation_figures
from tfgcnn.runs.record import RunRecord

_MOST_VALIDATION_ROWS = 5000


def figures_to_store(
    predictor: Predictor, words: Sequence[str], trained: int, data: ScannedData, places: np.ndarray
) -> dict[str, Any]:
    """Of the rows at those places, which added nothing to the model or to its `words`."""
    sample = np.random.RandomState(0).permutation(places)[:_MOST_VALIDATION_ROWS]
    rows = list(data.rows_at(sample.tolist()))
    tally = Tally(predictor, hashes_of(words), trained)
    return dataclasses.asdict(validation_figures(tally, predictor, rows))


def stored_figures(record: RunRecord, run_dir: object, is_export: bool) -> Figures:
    if record.drift:
        return Figures(**record.drift)
    mend = (
        f"{arg('resume', True)} adds them to a run whose data is still there, and trains no more."
    )
    raise UserError(
        f"{run_dir} has no figures of validation rows to compare texts with: it had no such rows, "
        "or an earlier release made it.",
        f"{mend} Then export it again." if is_export else mend,
    )


def drift(model: OpenedModel, before: Figures, source: OpenInput) -> dict[str, Any]:
    tally, blank = Tally(model.predictor, word_hashes(model), before.trained), 0

    def add(block: list[InputRow]) -> None:
        nonlocal blank
        rows = [row.texts for row in block if "".join(row.texts).strip()]
        blank += len(block) - len(rows)
        for batch in in_batches(rows, model.predictor.batch_size):
            tally.add(batch)

    source.in_blocks(add)
    if not tally.count:
        raise UserError(f"{source.name} has no text.", "Give it some: 1,000 are enough.")
    if blank:
        logger.info(f"{source.name}: left out {counted(blank, 'blank text')}.")
    return report(tally, before, model.record.labels)
