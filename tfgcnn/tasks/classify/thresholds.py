"""Choosing each label's threshold for the best F1 on validation data."""

import numpy as np

_CANDIDATES = np.linspace(-3, 3, 61)  # As logits: from 0.05 to 0.95.
# A row near a candidate counts partly on each side, so that no choice hangs on one row.
_BLUR = 0.25
# With this many rows of a label, they count as much as the model's own probabilities do.
_TRUSTED_ROWS = 10


def tuned_thresholds(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> list[float]:
    """Takes two float [rows, labels], and float [rows]."""
    trust = targets.sum(axis=0) / (targets.sum(axis=0) + _TRUSTED_ROWS)
    truth = trust * targets + (1 - trust) * _sigmoid(logits)
    scores = []
    for candidate in _CANDIDATES:
        given = _sigmoid((logits - candidate) / _BLUR)
        scores.append(weights @ (given * truth) / (weights @ (given + truth) + 1e-9))
    return _sigmoid(_CANDIDATES[np.argmax(scores, axis=0)]).round(3).tolist()


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
