"""Cutting a validation split, or folds, with every label in proportion."""

import numpy as np
from numpy.typing import ArrayLike

# With fewer rows, picking the best weights and stopping early would follow noise.
FEWEST_VALID_ROWS = 10
_MOST_BANDS, _FEWEST_IN_A_BAND = 10, 100


def by_size(numbers: np.ndarray) -> np.ndarray:
    """Stands in for labels: the band of sizes that each number lies in."""
    bands = min(max(len(numbers) // _FEWEST_IN_A_BAND, 1), _MOST_BANDS)
    return np.searchsorted(np.quantile(numbers, np.arange(1, bands) / bands), numbers)


def by_rarest(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Stands in for one label a row: its rarest. Takes all rows' labels, and how many each has."""
    ranks = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    rarest = np.full(len(counts), len(ranks))
    np.minimum.at(rarest, np.repeat(np.arange(len(counts)), counts), ranks[labels])
    return rarest


def have_conflicts(labels: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Marks the rows whose text is there with another label too. Both are int [rows]."""
    _, firsts, groups = np.unique(texts, return_index=True, return_inverse=True)
    return np.isin(groups, groups[labels != labels[firsts[groups]]])


def stratified_split(
    labels: np.ndarray, texts: np.ndarray, fraction: float, seed: int, barred: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Holds out up to `fraction` of each label's rows, rounded, but never its last text.

    The rows of one text stay together, and count under the label of the first.

    Args:
        labels: int [rows].
        texts: int [rows], equal where the texts are equal or near copies.
        barred: bool [rows], true for those whose text must stay in training.

    Returns:
        The sorted row numbers for training, and those for validation: none, if too few.
    """
    _, firsts, groups, sizes = np.unique(
        texts, return_index=True, return_inverse=True, return_counts=True
    )
    counts = np.bincount(labels)
    quota = np.minimum(np.floor(counts * fraction + 0.5), counts - 1)
    # A text too common to fit is passed over, or it would end its label's share early.
    eligible = sizes <= np.maximum(quota[labels[firsts]] / 2, 1)
    eligible[groups[barred]] = False
    # RandomState, because NumPy may change the streams of its newer generators.
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    leaders = shuffled[np.isin(shuffled, firsts[eligible])]
    leaders = leaders[np.argsort(labels[leaders], kind="stable")]
    own_labels, own_sizes = labels[leaders], sizes[groups[leaders]]
    ends = np.cumsum(own_sizes)
    label_starts = (ends - own_sizes)[np.searchsorted(own_labels, own_labels)]
    chosen = np.zeros(len(sizes), bool)
    chosen[groups[leaders]] = ends - label_starts <= quota[own_labels]
    is_left = np.bincount(labels, ~chosen[groups]) > 0
    chosen[groups[~is_left[labels]]] = False  # A label whose rows went with other labels' texts.
    held_out = chosen[groups] & (sizes[chosen].sum() >= FEWEST_VALID_ROWS)
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def stratified_folds(
    labels: np.ndarray, texts: np.ndarray, folds: int, seed: int, barred: ArrayLike = ()
) -> np.ndarray:
    """Deals each label's texts out in turn. The rows of one text stay together.

    Returns:
        int [rows]: each row's fold, from 1; or 0 for a text that is `barred` from all of them.
    """
    distinct, firsts, groups = np.unique(texts, return_index=True, return_inverse=True)
    order = np.random.RandomState(seed).permutation(np.flatnonzero(~np.isin(distinct, barred)))
    order = order[np.argsort(labels[firsts[order]], kind="stable")]
    numbers = np.zeros(len(distinct), int)
    numbers[order] = 1 + np.arange(len(order)) % folds
    return numbers[groups]
