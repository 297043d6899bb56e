"""Long numbers, such as those of cards, accounts and phones, which a model should not store."""

import functools
from collections.abc import Sequence
from unicodedata import ucd_3_2_0

import numpy as np

# The word that stands for every long number outside the vocabulary. No token has a space in it.
LONG_NUMBER = "<long number>"
FEWEST_DIGITS = 6
FEWEST_IN_A_GROUP = 3  # A word of only so many digits may be part of a long number.
FEWEST_HOLDERS = 20  # The different texts that must hold a long number before a model stores it.


@functools.cache
def digits() -> str:
    """Those of every script. Python keeps this Unicode version frozen."""
    return "".join(c for c in map(chr, range(0x10000)) if ucd_3_2_0.category(c) == "Nd")


def digit_counts(words: Sequence[str]) -> np.ndarray:
    without_digits = dict.fromkeys(map(ord, digits()))
    counts = (0 if w.isalpha() else len(w) - len(w.translate(without_digits)) for w in words)
    return np.fromiter(counts, np.int64, len(words))


def could_be_long_numbers(words: Sequence[str]) -> np.ndarray:
    """Marks those that are read as LONG_NUMBER, if they are outside a vocabulary that has it."""
    counts, lengths = digit_counts(words), np.fromiter(map(len, words), np.int64, len(words))
    return (counts >= FEWEST_DIGITS) | ((counts >= FEWEST_IN_A_GROUP) & (counts == lengths))
