"""Ranking lines by how like a language model's training text they are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tfgcnn.api.arguments import wrong_command
from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import utf8
from tfgcnn.engine.opened import OpenedModel


class Scorer(Protocol):
    """What filtering needs of a `Run`."""

    run_dir: Path
    _model: OpenedModel

    def score(self, texts: Sequence[str]) -> list[dict[str, Any]]: ...


def costs(run: Scorer, baseline: Scorer | None, texts: Sequence[str]) -> np.ndarray:
    """Each text's bits per byte under `run`, less those under `baseline` (Moore and Lewis 2010).

    A blank text is like no other, and gets NaN.
    """
    from tfgcnn.tasks.lm.padding import are_blank

    values = _bits_per_byte(run, texts)
    if baseline:
        values -= _bits_per_byte(baseline, texts)
    values[are_blank(utf8(texts)).numpy()] = np.nan
    return values


def lowest(values: np.ndarray, share: float) -> np.ndarray:
    """Marks that share of the values that are not NaN, and at least one. Ties go to the earlier."""
    kept, count = np.zeros(len(values), bool), np.count_nonzero(~np.isnan(values))
    if count:
        kept[np.argsort(values, kind="stable")[: max(round(share * count), 1)]] = True
    return kept


def _bits_per_byte(run: Scorer, texts: Sequence[str]) -> np.ndarray:
    record = run._model.record
    if "filter" not in record.config.task.commands:
        raise wrong_command(record, "filter")
    results = run.score(texts)
    if results and "bits_per_byte" not in results[0]:
        raise UserError(f"{run.run_dir} is too old an export to filter.", "Export its run again.")
    return np.array([result["bits_per_byte"] for result in results], np.float32)
