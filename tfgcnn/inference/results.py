"""From a classifier's outputs to the results that `predict` returns."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .metadata import Metadata
from .thresholds import Thresholds, scope_scores

Results = list[dict[str, Any]]

_FEW_CELLS = 32  # Python sorts so few in less time than NumPy takes to be called.
_CHANCE = operator.itemgetter(1)


def results_of(
    outputs: Mapping[str, np.ndarray],
    metadata: Metadata,
    top_k: int | None,
    threshold: float | None,
) -> Results:
    if metadata.target == "number":
        results: Results = [{"value": value} for value in outputs["value"].tolist()]
    elif metadata.target == "multi_label":
        least = metadata.thresholds_under(threshold)
        results = _several_labels(outputs["probabilities"], metadata.labels, top_k, least)
    else:
        thresholds = metadata.abstention.under(threshold)
        results = _one_label(outputs["probabilities"], metadata.labels, top_k, thresholds)
    for result, cut in zip(results, outputs["truncated"].tolist(), strict=True):
        result["truncated"] = cut
    return results


def abstains(confidences: np.ndarray, threshold: ArrayLike) -> np.ndarray:
    """Compares at the precision of `confidences`, as the export does."""
    return confidences < np.asarray(threshold, confidences.dtype)


def likeliest_answers(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `Thresholds.abstain` takes."""
    chances = widened(probabilities).max(axis=1)
    return probabilities.argmax(axis=1), chances, scope_scores(probabilities)


def widened(probabilities: np.ndarray) -> np.ndarray:
    """A softmax's float32 [batch, classes] in float64.

    In float32 the likeliest is often exactly 1. The small ones are still exact, so dividing by the
    sum of all tells such answers apart again.
    """
    wide = probabilities.astype(np.float64)
    wide /= wide.sum(axis=1, keepdims=True)
    return wide


def likeliest_first(probabilities: np.ndarray, top_k: int | None) -> np.ndarray:
    """Each row's `top_k` classes, int [batch, top_k]. Of two that tie, the earlier comes first."""
    if top_k == 1:
        return probabilities.argmax(axis=1)[:, None]
    classes = probabilities.shape[1]
    if not top_k or 4 * top_k > classes:
        return np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k]
    # With many labels, sorting them all would cost more than the model does.
    least = np.partition(probabilities, classes - top_k, axis=1)[:, classes - top_k, None]
    rows, chosen = _in_order(probabilities, ~(probabilities < least))
    return chosen[rows.searchsorted(np.arange(len(probabilities)))[:, None] + np.arange(top_k)]


def _one_label(
    probabilities: np.ndarray, labels: Sequence[str], top_k: int | None, thresholds: Thresholds
) -> Results:
    results: Results = []
    for chances in _ranked(widened(probabilities), labels, top_k):
        label, chance = next(iter(chances.items()))
        given = None if chance < thresholds.overall else label
        results.append({"label": given, "probability": chance, "probabilities": chances})
    if thresholds.by_label or thresholds.scope:
        for row in np.flatnonzero(thresholds.abstain(*likeliest_answers(probabilities))):
            results[row]["label"] = None
    return results


def _several_labels(
    probabilities: np.ndarray, labels: Sequence[str], top_k: int | None, least: ArrayLike
) -> Results:
    rows, chosen = _in_order(probabilities, ~abstains(probabilities, least))
    names = [labels[number] for number in chosen.tolist()]
    bounds = itertools.pairwise(rows.searchsorted(np.arange(len(probabilities) + 1)).tolist())
    return [
        {"labels": names[start:end][:top_k], "probabilities": chances}
        for (start, end), chances in zip(bounds, _ranked(probabilities, labels, top_k), strict=True)
    ]


def _ranked(
    probabilities: np.ndarray, labels: Sequence[str], top_k: int | None
) -> list[dict[str, float]]:
    """Each row's probabilities by label, the likeliest first."""
    if probabilities.size <= _FEW_CELLS:
        rows = (zip(labels, row, strict=True) for row in probabilities.tolist())
        return [dict(sorted(row, key=_CHANCE, reverse=True)[:top_k]) for row in rows]
    order = likeliest_first(probabilities, top_k)
    chances = probabilities[np.arange(len(order))[:, None], order].tolist()
    return [
        {labels[number]: chance for number, chance in zip(numbers, values, strict=True)}
        for numbers, values in zip(order.tolist(), chances, strict=True)
    ]


def _in_order(probabilities: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and class of each `chosen` cell: row by row, and the likeliest first."""
    rows, classes = np.divmod(np.flatnonzero(chosen), chosen.shape[1])
    return rows, classes[np.lexsort((-probabilities[rows, classes], rows))]
