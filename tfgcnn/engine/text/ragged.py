"""Rows of any length in flat arrays, which may be memory-mapped."""

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Row n is `values[offsets[n] : offsets[n + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return self.offsets[rows + 1] - self.offsets[rows]

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Those rows, joined end to end."""
        lengths = self.lengths(rows)
        shifts = self.offsets[rows] - (np.cumsum(lengths) - lengths)
        return self.values[np.repeat(shifts, lengths) + np.arange(lengths.sum())]


def longest(sides: Sequence[Ragged], rows: np.ndarray) -> np.ndarray:
    """The length of each row's longest text, where a row has one text in each of `sides`."""
    return np.max([side.lengths(rows) for side in sides], axis=0)
