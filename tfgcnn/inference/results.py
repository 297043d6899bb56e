"""Putting a classifier's probabilities in order, for the results that `predict` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .core import extension
from .thresholds import scope_scores

Results = list[dict[str, Any]]


def likeliest_answers(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each text's likeliest label, its probability, and its scope score."""
    chances = widened(probabilities).max(axis=1)
    return probabilities.argmax(axis=1), chances, scope_scores(probabilities)


def widened(probabilities: np.ndarray) -> np.ndarray:
    """A softmax's float32 [batch, classes] in float64.

    In float32 the likeliest is often exactly 1. The small ones are still exact, so dividing by the
    sum of all tells such answers apart again.
    """
    wide = probabilities.astype(np.float64)
    wide /= wide.cumsum(axis=1)[:, -1:]  # In order, as the native core adds them.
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
    rows, chosen = in_order(probabilities, ~(probabilities < least))
    return chosen[rows.searchsorted(np.arange(len(probabilities)))[:, None] + np.arange(top_k)]


def ranked(
    probabilities: np.ndarray, labels: Sequence[str], top_k: int | None, widen: bool = False
) -> list[dict[str, float]]:
    """Each row's float32 probabilities by label, the likeliest first, and perhaps `widened`."""
    if core := extension():
        return core.ranked(np.ascontiguousarray(probabilities), tuple(labels), top_k or 0, widen)
    if widen:
        probabilities = widened(probabilities)
    order = likeliest_first(probabilities, top_k)
    chances = probabilities[np.arange(len(order))[:, None], order].tolist()
    return [
        {labels[number]: chance for number, chance in zip(numbers, values, strict=True)}
        for numbers, values in zip(order.tolist(), chances, strict=True)
    ]


def in_order(probabilities: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and class of each `chosen` cell: row by row, and the likeliest first."""
    rows, classes = np.divmod(np.flatnonzero(chosen), chosen.shape[1])
    return rows, classes[np.lexsort((-probabilities[rows, classes], rows))]
