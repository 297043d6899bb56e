"""When a classifier of one label gives no answer."""

from typing import NamedTuple

import numpy as np

NEVER = 2.0  # A threshold that no probability reaches.
LEAST_PROBABILITY = 1e-30  # Runtimes round a smaller one in different ways.
SCOPE_LABELS = 10


class Thresholds(NamedTuple):
    """
    Attributes:
        overall: the least probability of an answer.
        by_label: the same for each label, in place of `overall`.
        scope: the least of the `scope_scores`.
    """

    overall: float = 0.0
    by_label: list[float] | None = None
    scope: float = 0.0

    def under(self, threshold: float | None) -> "Thresholds":
        """A --threshold replaces those for the probability. At 0, every text is answered."""
        if threshold is None:
            return self
        return Thresholds(threshold, None, self.scope if threshold else 0.0)

    def abstain(self, labels: np.ndarray, chances: np.ndarray, scopes: np.ndarray) -> np.ndarray:
        """Takes each text's likeliest label, its probability, and its scope score."""
        least = np.array(self.by_label)[labels] if self.by_label else self.overall
        return (chances < least) | (scopes < self.scope)


def scope_scores(probabilities: np.ndarray) -> np.ndarray:
    """How far the top logit is above the mean of the SCOPE_LABELS highest: float64 [batch].

    A text that fits two labels has a low top probability, and a high score. One that fits none has
    both low.
    """
    first = max(probabilities.shape[1] - SCOPE_LABELS, 0)
    highest = np.partition(probabilities, first, axis=1)[:, first:]
    logs = np.log(np.maximum(highest, LEAST_PROBABILITY, dtype=np.float64))
    return logs.max(axis=1) - logs.mean(axis=1)


def shortest_between(below: float, least: float) -> float:
    """A threshold to type, which answers just the texts that `least` does."""
    # The batch that a text is in moves its probability a little, so this keeps clear of both.
    margin = (least - below) / 4
    rounded = (round((below + least) / 2, decimals) for decimals in range(1, 17))
    return next((x for x in rounded if below + margin < x < least - margin), least)
