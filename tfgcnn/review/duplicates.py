"""Finding nearly equal texts with different labels, without comparing every pair."""

import numpy as np

from tfgcnn.review.tf_idf import Ngrams

_LEAST_COSINE = 0.85
_ROUNDS, _HASHES, _PAIRS_AT_ONCE = 12, 4, 10_000


def conflicting_duplicates(ngrams: Ngrams, labels: np.ndarray) -> dict[int, int]:
    """Maps each row that has one to its likest row with another of the int `labels`.

    Rows are sorted by MinHash keys of their words (Broder 1997), and compared with the next.
    """
    words, random, found = ngrams.words, np.random.RandomState(0), []
    for _ in range(_ROUNDS):
        ranks = (random.permutation(words.shape[1]) for _ in range(_HASHES))
        keys = [np.minimum.reduceat(own[words.indices], words.indptr[:-1]) for own in ranks]
        order = np.lexsort([random.permutation(len(labels)), *keys])
        first, second = order[:-1], order[1:]
        alike = (keys[-1][first] == keys[-1][second]) & (labels[first] != labels[second])
        found.append(np.sort(np.c_[first, second][alike]))
    pairs, vectors = np.unique(np.concatenate(found), axis=0), ngrams.tf_idf
    close = []
    for part in np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE):
        cosines = np.ravel(vectors[part[:, 0]].multiply(vectors[part[:, 1]]).sum(axis=1))
        close += np.c_[cosines, part][cosines >= _LEAST_COSINE].tolist()
    return {int(a): int(b) for _, *pair in sorted(close) for a, b in (pair, pair[::-1])}
