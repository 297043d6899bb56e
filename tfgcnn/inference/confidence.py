"""How far a classifier's probabilities can be believed, and what abstaining gains."""

import math
from typing import NamedTuple

import numpy as np

from ..base.formatting import Metrics
from .thresholds import Thresholds, shortest_between

_BINS = 10


class Answers(NamedTuple):
    """Arrays with a value for each text.

    Attributes:
        inside: whether it is in scope.
        right: whether its likeliest label is its own.
        kept: whether the thresholds let that label be given.
        chances, scopes: that label's probability, and the text's scope score.
    """

    inside: np.ndarray
    right: np.ndarray
    kept: np.ndarray
    chances: np.ndarray
    scopes: np.ndarray


def metrics(answers: Answers, thresholds: Thresholds) -> Metrics:
    inside, right, kept = answers.inside, answers.right, answers.kept
    found = _calibration(answers.chances[inside], right[inside]) if inside.any() else {}
    if found and any(thresholds):
        least = None if thresholds.by_label else thresholds.overall
        found["abstention"] = _answering(least, right[inside], kept[inside])
    if not inside.all():
        found["out_of_scope"] = {
            "count": int(np.sum(~inside)),
            "auroc": auroc(answers.scopes, inside),
            "probability_auroc": auroc(answers.chances, inside),
            "rejected": float(np.mean(~kept[~inside])),
            "in_scope_kept": float(kept[inside].mean()) if inside.any() else None,
        }
    return found


def auroc(scores: np.ndarray, inside: np.ndarray) -> float | None:
    """The chance that a row which is `inside` scores above one that is not. A tie counts half."""
    if not inside.any():
        return None
    others = np.sort(scores[~inside])
    beaten = others.searchsorted(scores[inside]) + others.searchsorted(scores[inside], "right")
    return float(beaten.mean() / 2 / len(others))


def _answering(least: float | None, right: np.ndarray, kept: np.ndarray) -> Metrics:
    accuracy = float(right[kept].mean()) if kept.any() else None
    return {"threshold": least, "coverage": float(kept.mean()), "accuracy": accuracy}


def _calibration(confidences: np.ndarray, right: np.ndarray) -> Metrics:
    order = np.lexsort((right, -confidences))
    confidences, right = confidences[order], right[order]

    def point(last: int) -> Metrics:
        least = float(confidences[last])
        below = float(confidences[confidences < least].max(initial=0))
        answering = _answering(least, right, confidences >= least)
        return {**answering, "rounded_threshold": shortest_between(below, least)}

    # Tied texts share their hits, or the order within a tie would show as an error.
    _, ties, sizes = np.unique(confidences, return_inverse=True, return_counts=True)
    gaps = np.array_split(confidences - (np.bincount(ties, right) / sizes)[ties], _BINS)
    lasts = (math.ceil(len(right) * tenths / _BINS) - 1 for tenths in range(_BINS, 0, -1))
    return {
        "calibration_error": float(sum(abs(part.sum()) for part in gaps) / len(right)),
        "coverage_curve": list(map(point, lasts)),
    }
