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


def of_root_mean(squares: np.ndarray) -> list[float]:
    """For an RMSE. It is even on a log scale, so never below 0."""
    mean = float(squares.mean())
    factor = math.exp(Z * (squares / (mean or 1)).std() / math.sqrt(len(squares)) / 2)
    return [math.sqrt(mean) / factor, math.sqrt(mean) * factor]
