"""95% confidence intervals of metrics: how far another sample of rows could move them."""

import math

import numpy as np

Z = 1.959964


def of_share(hits: float, count: float) -> list[float]:
    """Wilson's (1927)."""
    middle, scale = hits + Z**2 / 2, count + Z**2
    half = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4)
    return [max(float((middle - half) / scale), 0.0), min(float((middle + half) / scale), 1.0)]


def of_ratio(ratio: float, denominator: float, products: np.ndarray) -> list[float]:
    """For a share that is one sum over another, as an F1 is.

    `products` is [2, 2]: the rows' numerators and denominators, multiplied and summed.
    """
    slope = np.array([1, -ratio])
    half = Z * math.sqrt(max(slope @ products @ slope, 0)) / max(float(denominator), 1)
    return [max(ratio - half, 0.0), min(ratio + half, 1.0)]


def of_macro_f1(hits: np.ndarray, errors: np.ndarray, labels_per_error: int) -> list[float]:
    """Takes each label's right answers, and its wrong and missed ones.

    It is the delta method, with half a row of each kind added, so that a rare label which is all
    right or all wrong still counts as uncertain. Where one mistake lowers two labels' F1, it
    counts twice.
    """
    mean = float(np.mean(2 * hits / (2 * hits + errors)))
    hits, errors = hits + 0.5, errors + 0.5
    sizes = 2 * hits + errors
    scores = 2 * hits / sizes
    variances = (hits * (2 - 2 * scores) ** 2 + labels_per_error * errors * scores**2) / sizes**2
    half = Z * math.sqrt(variances.sum()) / len(hits)
    return [max(mean - half, 0.0), min(mean + half, 1.0)]


def of_root_mean(squares: np.ndarray) -> list[float]:
    """For an RMSE. It is even on a log scale, so never below 0."""
    mean = float(squares.mean())
    factor = math.exp(Z * (squares / (mean or 1)).std() / math.sqrt(len(squares)) / 2)
    return [math.sqrt(mean) / factor, math.sqrt(mean) * factor]
