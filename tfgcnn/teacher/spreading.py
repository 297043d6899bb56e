"""Label spreading over a graph of nearest neighbours (Zhou et al. 2004)."""

import numpy as np
from scipy import sparse
from usearch.index import Index

from tfgcnn.base.liveness import report_progress

_NEIGHBOURS, _ROUNDS = 10, 20
_CHUNK = 4096
# Spreading lets a large label swallow its neighbours. This is how far that is undone: 1 would force
# the labelled rows' shares on the pool, which costs up to 18 points where they are not its own.
_EVENING = 0.3


def neighbour_graph(vectors: np.ndarray) -> sparse.csr_array:
    """Links each row with its nearest, and they with it. A row's weights add up to 1."""
    size, channels = vectors.shape
    index, rows = Index(ndim=channels, metric="ip", dtype="bf16"), np.arange(size)
    for start in range(0, size, _CHUNK):
        # More threads would give another index each time.
        index.add(rows[start : start + _CHUNK], vectors[start : start + _CHUNK], threads=1)
        report_progress()
    most = min(_NEIGHBOURS + 1, size)
    found = index.search(vectors, most)
    nearest = np.reshape(found.keys, (size, most)).astype(int)
    real = np.arange(most) < np.reshape(getattr(found, "counts", most), (-1, 1))
    owners, places = np.nonzero(real & (nearest != rows[:, None]))
    ones = np.ones(len(owners), np.float32)
    links = sparse.csr_array((ones, (owners, nearest[owners, places])), (size, size))
    links = links + links.T
    return sparse.diags_array(1 / links.sum(axis=1).clip(1)) @ links


def spread(
    values: np.ndarray, graph: sparse.csr_array, share: float, known: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """Mixes `share` of the neighbours' values into each row's. `known` rows keep their truth."""
    own = (1 - share) * values
    values = values.copy()
    values[known] = truth
    for _ in range(_ROUNDS):
        values = share * (graph @ values) + own
        values[known] = truth
        report_progress()
    return values


def evened(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Moves the labels' mean probabilities some of the way to `shares`."""
    factors = np.ones(len(shares), np.float32)
    for _ in range(_ROUNDS // 2):
        means = (1 / (probabilities @ factors)) @ probabilities * factors / len(probabilities)
        factors = ((factors * shares / means.clip(1e-9)).clip(1e-9) ** _EVENING).astype(np.float32)
    return probabilities * factors / (probabilities @ factors)[:, None]
