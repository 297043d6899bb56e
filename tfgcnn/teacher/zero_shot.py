"""Scoring texts from the labels' names alone."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from tfgcnn.teacher.spreading import neighbour_graph, spread
from tfgcnn.teacher.targets import Target

_SCALE = 20  # From a cosine to a logit.
_SPREADING, _CENTRE_ROUNDS = 0.8, 2


def zero_shot_scores(vectors: np.ndarray, names: np.ndarray, target: Target) -> np.ndarray:
    """Starts from each text's likeness to the names, and adds that to each label's centre."""
    graph, rows = neighbour_graph(vectors), np.arange(len(vectors))

    def smoothed(scores: np.ndarray) -> np.ndarray:
        return target.spread(scores, lambda p: spread(p, graph, _SPREADING, rows[:0], p[:0]))

    likeness, centred = _SCALE * vectors @ names.T, vectors - vectors.mean(axis=0)
    scores, directions = smoothed(likeness), normalize(centred)
    for _ in range(_CENTRE_ROUNDS):
        places = scores.argmax(axis=1), rows
        members = sparse.csr_array((np.ones(len(rows), np.float32), places), scores.shape[::-1])
        scores = smoothed((likeness + _SCALE * directions @ normalize(members @ centred).T) / 2)
    return 2 * scores
