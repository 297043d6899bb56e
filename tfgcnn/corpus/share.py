"""Finding the best share of any number of scores exactly, in memory that does not grow."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

_DIGIT_BITS = 16
_SIGN = np.uint64(1 << 63)


class Cut(NamedTuple):
    """Keeps the scores that are above `least`, and the first `ties` that equal it."""

    least: float
    ties: int

    @classmethod
    def of(cls, blocks: Callable[[], Iterable[np.ndarray]], share: float) -> "Cut":
        """For that share of the scores that are not NaN, and at least one.

        It is a radix select: each of four passes over the `blocks` finds 16 bits of `least`.
        """
        prefix, wanted = 0, 0
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            counts = np.zeros(1 << _DIGIT_BITS, np.int64)
            for scores in blocks():
                starts = _ranks(scores) >> np.uint64(shift)
                digits = starts[starts >> np.uint64(_DIGIT_BITS) == prefix].astype(np.uint16)
                np.add.at(counts, digits, 1)
            if not counts.any():
                return cls(0.0, 0)
            wanted = wanted or max(round(share * int(counts.sum())), 1)
            digit = int(counts.cumsum().searchsorted(wanted))
            wanted -= int(counts[:digit].sum())
            prefix = prefix << _DIGIT_BITS | digit
        return cls(float(_flipped(np.array([prefix], np.uint64)).view(np.float64)[0]), wanted)

    def applied(self, scores: np.ndarray) -> tuple[np.ndarray, "Cut"]:
        """Marks those to keep, and returns the cut for the scores that follow them."""
        kept = scores > self.least
        ties = np.flatnonzero(scores == self.least)[: self.ties]
        kept[ties] = True
        return kept, self._replace(ties=self.ties - len(ties))


def best(scores: np.ndarray, share: float) -> np.ndarray:
    """Marks the highest. Ties go to the earlier."""
    return Cut.of(lambda: [scores], share).applied(scores)[0]


def _ranks(scores: np.ndarray) -> np.ndarray:
    """Integers that are lower for a higher score. Adding 0 makes one number of 0 and -0."""
    return _flipped((scores[~np.isnan(scores)].astype(np.float64) + 0.0).view(np.uint64))


def _flipped(bits: np.ndarray) -> np.ndarray:
    """From a float's bits to its rank, and back."""
    return np.where(bits & _SIGN, bits, bits ^ ~_SIGN)
