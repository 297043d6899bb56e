"""Cutting a validation split, or folds, that keep each group's rows together.

A group may have many labels, so the labels are only as near their proportions as the groups allow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfgcnn.data.splits.stratified import FEWEST_VALID_ROWS


class _Group(NamedTuple):
    """`counts` has its number of rows with each of its `labels`."""

    rows: np.ndarray
    labels: np.ndarray
    counts: np.ndarray


def grouped_split(
    labels: np.ndarray, groups: np.ndarray, fraction: float, seed: int, barred: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Holds out each group that brings the labels nearer to `fraction` of their rows.

    Args:
        labels: int [rows]. Each keeps a row in training.
        groups: int [rows], equal within a group.
        barred: bool [rows], true for those whose group must stay in training.

    Returns:
        The sorted row numbers for training, and those for validation: none, if too few.
    """
    totals = np.bincount(labels)
    held, held_out = np.zeros_like(totals), np.zeros(len(labels), bool)
    smallest = None  # The one to take if those that fit are too few.
    for rows, own, counts in _shuffled(labels, groups, seed, barred) if fraction else ():
        if (held[own] + counts == totals[own]).any():
            continue
        # The fall in the chi-square distance, which gives rare labels a say.
        if counts @ (fraction - (held[own] + counts / 2) / totals[own]) >= 0:
            held[own] += counts
            held_out[rows] = True
        if FEWEST_VALID_ROWS <= len(rows) <= len(labels) / 2:
            smallest = rows if smallest is None else min(smallest, rows, key=len)
    if held.sum() < FEWEST_VALID_ROWS:
        held_out = np.isin(np.arange(len(labels)), () if smallest is None else smallest)
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def grouped_folds(
    labels: np.ndarray, groups: np.ndarray, folds: int, seed: int, barred: np.ndarray
) -> np.ndarray:
    """Gives each group, the largest first, to the fold that has the least of its labels.

    Returns:
        int [rows]: each row's fold, from 1; or 0 if its group has a `barred` row.
    """
    by_size = sorted(_shuffled(labels, groups, seed, barred), key=lambda group: -len(group.rows))
    totals, numbers = np.bincount(labels), np.zeros(len(labels), int)
    sizes = np.zeros(min(folds, len(by_size)), int)
    shares = np.zeros((len(sizes), len(totals)))
    for rows, own, counts in by_size:
        fold = np.lexsort((sizes, shares[:, own] @ counts))[0]
        shares[fold, own] += counts / totals[own]
        sizes[fold] += len(rows)
        numbers[rows] = 1 + fold
    return numbers


def _shuffled(
    labels: np.ndarray, groups: np.ndarray, seed: int, barred: np.ndarray
) -> Iterator[_Group]:
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    # In the order of their first rows, so that the groups' names decide nothing.
    for number in np.random.RandomState(seed).permutation(np.argsort(firsts)):
        if not barred[rows := members[number]].any():
            yield _Group(rows, *np.unique(labels[rows], return_counts=True))
