"""Cutting a validation split that has every label in proportion."""

import numpy as np

# With fewer rows, picking the best weights and stopping early would follow noise.
FEWEST_VALID_ROWS = 10


def stratified_split(
    labels: np.ndarray, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Holds out `fraction` of each label's rows, rounded, but never its last one.

    Args:
        labels: int [rows].

    Returns:
        The sorted row numbers for training, and those for validation: none, if too few.
    """
    # RandomState, because NumPy may change the streams of its newer generators.
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    quota = np.minimum(np.floor(counts * fraction + 0.5), counts - 1)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    held_out = rank < np.repeat(quota, counts)
    if held_out.sum() < FEWEST_VALID_ROWS:
        held_out[:] = False
    return np.sort(by_label[~held_out]), np.sort(by_label[held_out])
