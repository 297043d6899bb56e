"""How sure a classifier must be to give a label."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

NEVER = 2.0  # A threshold that no probability reaches.
LEAST_PROBABILITY = 1e-30  # Runtimes round a smaller one in different ways.
SCOPE_LABELS = 10


class Thresholds(NamedTuple):
    """A `Target` applies them.

    Attributes:
        overall: the least probability of an answer.
        by_label: the same for each label.
        scope: the least of the `scope_scores`.
    """

    overall: float = 0.0
    by_label: list[float] | None = None
    scope: float = 0.0

    def with_each(self, by_label: Iterable[float]) -> "Thresholds":
        """For several labels, which compare in float32: each in the fewest digits that give it."""
        return self._replace(by_label=[float(str(np.float32(least))) for least in by_label])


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
