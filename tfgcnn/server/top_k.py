"""Keeping only the likeliest labels of a classifier's outputs."""

import numpy as np

from tfgcnn.inference.results import likeliest_first
from tfgcnn.server.protocol import Arrays

_BY_LABEL = ("classes", "probabilities", "thresholds")


def likeliest(outputs: Arrays, top_k: int | None) -> Arrays:
    """Puts the best first, and equals in the labels' order. None changes nothing."""
    if top_k is None:
        return outputs
    order = likeliest_first(outputs["probabilities"], top_k)
    kept = {
        name: np.take_along_axis(rows, order, axis=1) if name in _BY_LABEL else rows
        for name, rows in outputs.items()
    }
    if "labels" in kept:  # Those are the given ones, and already the likeliest first.
        kept["labels"] = kept["labels"][:, :top_k].copy()  # A view would keep all of them alive.
    return kept
