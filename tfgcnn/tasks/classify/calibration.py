"""Fitting the weights of a classifier's paths, and its temperature, on validation data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfgcnn.tasks.classify.models.classifier import NETWORK

# The first guess of a weight counts as this many observations, which steadies a small split.
_PRIOR = 1.0
_NEWTON_STEPS = 50


class Scored(NamedTuple):
    """Held-out rows: each path's float [rows, outputs], the targets, and the rows' weights."""

    scores: dict[str, np.ndarray]
    targets: np.ndarray
    weights: np.ndarray


def fit_path_weights(
    scores: Mapping[str, np.ndarray],
    targets: np.ndarray,
    row_weights: np.ndarray,
    first: Mapping[str, float],
) -> dict[str, float]:
    """Returns each path's weight in the logits. Their common scale is one over the temperature.

    The two linear models are weighed against each other first, as if they stood alone.

    Args:
        scores: float [rows, outputs] for each path.
        targets: float [rows, outputs], the probabilities to come near.
        row_weights: float [rows], of mean 1.
        first: the weights to start from.
    """

    def fit(parts: Sequence[np.ndarray], guesses: Sequence[float]) -> list[float]:
        return _likeliest(np.stack(parts), targets, row_weights, np.array(guesses)).tolist()

    network = scores[NETWORK]
    names = [name for name in scores if name != NETWORK]
    if not names:
        return {NETWORK: fit([network], [first[NETWORK]])[0]}
    # Alone, the linear path needs about twice the weight that it has beside the network.
    alone = fit([scores[name] for name in names], [2 * first[name] for name in names])
    linear = np.tensordot(alone, [scores[name] for name in names], 1)
    network_weight, share = fit([network, linear], [first[NETWORK], 0.5])
    return {
        NETWORK: network_weight,
        **{name: share * w for name, w in zip(names, alone, strict=True)},
    }


def _likeliest(
    scores: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """Minimises the cross-entropy of a weighted sum of float [parts, rows, outputs].

    A gamma prior round `guess` keeps the problem convex, the weights positive, and the weights
    finite where every row is right.
    """
    scores = scores.astype(np.float64)
    scores -= (scores * targets).sum(axis=2, keepdims=True)

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(weights, scores, 1)
        tops = logits.max(axis=1, keepdims=True)
        losses = tops + np.log(np.exp(logits - tops).sum(axis=1, keepdims=True))
        prior = _PRIOR * (weights / guess - np.log(weights)).sum()
        return row_weights @ losses[:, 0] + prior, np.exp(logits - losses)

    weights = guess
    for _ in range(_NEWTON_STEPS):
        before, chances = cost(weights)
        means = np.einsum("pro,ro->pr", scores, chances)
        slope = means @ row_weights + _PRIOR * (1 / guess - 1 / weights)
        curvature = np.einsum("pro,qro->pq", scores * (chances * row_weights[:, None]), scores)
        curvature += np.diag(_PRIOR / weights**2) - (means * row_weights) @ means.T
        step = np.linalg.solve(curvature, slope)
        if step @ slope < 1e-9:
            break
        while (step >= weights).any() or cost(weights - step)[0] > before:
            step /= 2
        weights = weights - step
    return weights
