"""How far a classifier's probabilities can be believed, and what abstaining would gain."""

import math

import numpy as np

from tfgcnn.base.formatting import Metrics
from tfgcnn.inference.results import abstains

_BINS = 10


def metrics(confidences: np.ndarray, right: np.ndarray, threshold: float) -> Metrics:
    """Takes the probability of each text's answer, and 1 where that answer is right."""
    order = np.lexsort((right, -confidences))
    confidences, right = confidences[order], right[order]

    def answering(least: float) -> Metrics:
        answered = right[~abstains(confidences, least)]
        accuracy = float(answered.mean()) if len(answered) else None
        return {"threshold": least, "coverage": len(answered) / len(right), "accuracy": accuracy}

    def point(last: int) -> Metrics:
        least = float(confidences[last])
        below = float(confidences[confidences < least].max(initial=0))
        return {**answering(least), "rounded_threshold": _shortest_between(below, least)}

    # Tied texts share their hits, or the order within a tie would show as an error.
    _, ties, sizes = np.unique(confidences, return_inverse=True, return_counts=True)
    gaps = np.array_split(confidences - (np.bincount(ties, right) / sizes)[ties], _BINS)
    lasts = (math.ceil(len(right) * tenths / _BINS) - 1 for tenths in range(_BINS, 0, -1))
    return {
        "calibration_error": float(sum(abs(part.sum()) for part in gaps) / len(right)),
        "coverage_curve": list(map(point, lasts)),
        **({"abstention": answering(threshold)} if threshold else {}),
    }


def _shortest_between(below: float, least: float) -> float:
    """A threshold to type, which answers just the texts that `least` does."""
    # The batch that a text is in moves its probability a little, so this keeps clear of both.
    margin = (least - below) / 4
    rounded = (round((below + least) / 2, decimals) for decimals in range(1, 17))
    return next((x for x in rounded if below + margin < x < least - margin), least)
