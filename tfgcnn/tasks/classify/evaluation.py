"""A classifier's metrics on some data, over any `Backend`. It needs no TensorFlow."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import cut_note, logger, progress
from tfgcnn.data.labels.known import OUT_OF_SCOPE, match_labels, warn_of_other_labels
from tfgcnn.data.scanning import ScannedData, likeliest, row_key, warn_of_trained_rows
from tfgcnn.data.sources import Row
from tfgcnn.engine.opened import OpenedModel, in_batches
from tfgcnn.inference.predictor import Predictor
from tfgcnn.inference.targets import Target, Truth


def evaluate(model: OpenedModel, data: ScannedData, **settings: Any) -> Metrics:
    """On all rows, with a warning of any that do not fit the model or are not new to it."""
    warn_of_other_labels(data, model.record.labels)
    keys: list[int] = []

    def rows() -> Iterator[Row]:
        for row in progress(data.rows(), "Evaluating", "row", data.size):
            keys.append(row_key(row))
            yield row

    metrics = metrics_on(model.predictor, data, rows(), **settings)
    warn_of_trained_rows(data, keys, model.trained_texts)
    return metrics


def metrics_on(
    predictor: Predictor,
    data: ScannedData,
    rows: Iterable[Row],
    threshold: float | None = None,
    batch_size: int | None = None,
) -> Metrics:
    """`rows` are some or all of the data's."""
    target = predictor.target.under(threshold)
    label_ids, unseen = match_labels(data, target.labels)
    ids = dict(zip(data.label_counts, label_ids.tolist(), strict=False))
    totals: dict[str, Any] = collections.defaultdict(float)
    by_row: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    for batch in in_batches(rows, batch_size or predictor.batch_size):
        scores = predictor.scores([row.texts for row in batch])
        sums, each = target.totals(scores, _truth(target, batch, ids))
        for name, more in {**sums, "count": len(batch), "cut": scores.truncated.sum()}.items():
            totals[name] += more
        for name, part in each.items():
            by_row[name].append(part)
    if cut := int(totals["cut"]):
        logger.warning(
            cut_note(data.name, cut, int(totals["count"]), predictor.metadata.max_length)
        )
    totals |= {name: np.concatenate(parts) for name, parts in by_row.items()}
    return target.metrics(totals, unseen)


def _truth(target: Target, rows: Sequence[Row], ids: Mapping[str, int]) -> Truth:
    """`ids` has the model's output, or a negative number, for each of the data's labels."""
    labels = np.zeros(len(rows), int)
    if not target.has_labels:
        return Truth(np.array([[row.label] for row in rows]), labels, labels == 0)
    targets = np.zeros((len(rows), len(target.labels)))
    for number, row in enumerate(rows):
        amounts = row.label if isinstance(row.label, dict) else {str(row.label): 1.0}
        for name, amount in amounts.items():
            if ids[name] >= 0:
                targets[number, ids[name]] = amount
        if amounts:
            labels[number] = ids[likeliest(amounts)]
    return Truth(targets, labels, labels != OUT_OF_SCOPE)
