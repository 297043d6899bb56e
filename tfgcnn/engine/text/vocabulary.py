"""Choosing the words that get a vector, and numbering them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

PADDING_ID = 0
END_ID = 0  # A language model reads no padding, and has its end mark there.
UNKNOWN_ID = 1
FIRST_WORD_ID = 2


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Word i has the id `FIRST_WORD_ID + i`."""

    words: Sequence[str]

    @property
    def size(self) -> int:
        """The number of ids, padding and unknown included."""
        return FIRST_WORD_ID + len(self.words)

    def ids(self, words: Sequence[str]) -> np.ndarray:
        known = {word: number for number, word in enumerate(self.words, FIRST_WORD_ID)}
        return np.array([known.get(word, UNKNOWN_ID) for word in words], np.int32)


def commonest_words(words: Sequence[str], counts: np.ndarray, most: int) -> Vocabulary:
    """Of those that occur at all. Ties go by code point, which is also the order of UTF-8 bytes."""
    kept = np.flatnonzero(counts).tolist()
    ranked = sorted(zip((-counts[kept]).tolist(), (words[index] for index in kept), strict=True))
    return Vocabulary([word for _, word in ranked[:most]])
