"""64-bit keys for words, for pairs of words and for runs of characters.

Stored runs hold these keys, so their arithmetic must never change. It wraps round at 2^64.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

MISSING = -1  # The row of a key that is not in a table.
# Marks round a word, so that its start and end are spelled differently from its middle.
WORD_START, WORD_END = "\x02", "\x03"
# Only this much of a word is spelled out, which bounds the work on a text with no spaces.
LONGEST_WORD = 30
LONGEST_SPAN = LONGEST_WORD + 2
CHARACTER_NGRAMS = 2, 5

BASE = 0x5851F42D4C957F2D  # Odd, so that it has an inverse.
POWERS, INVERSE_POWERS = (
    np.array([pow(BASE, sign * n, 2**64) for n in range(LONGEST_SPAN)], np.uint64).view(np.int64)
    for sign in (1, -1)
)
# A word's hash is the sum of its symbols, each times an odd number for its place.
# Anyone can work out a word with a given hash, so no text's answer may hang on another's hashes.
PLACES = 1024
PLACE_FACTORS = np.frombuffer(hashlib.shake_128(b"places").digest(8 * PLACES), "<i8") | 1


def hashes_of(words: Sequence[str]) -> np.ndarray:
    """What the ONNX graph's tokenizer and the native core's give for each of these tokens."""
    bounds = np.cumsum([0, *map(len, words)])
    codes = np.frombuffer("".join(words).encode("utf-32-le", "surrogatepass"), "<u4")
    places = 1 + np.arange(len(codes)) - np.repeat(bounds[:-1], np.diff(bounds))
    return np.diff(np.r_[0, np.cumsum((codes + 1) * PLACE_FACTORS[places % PLACES])][bounds])


def pair_keys(first: Any, second: Any) -> Any:
    """Takes the keys of neighbouring words, as tensors or as arrays."""
    return first * BASE + second


def keys_from_each_place(runs: Sequence[str], longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Lays the runs end to end.

    Returns:
        int64 [places, longest], the key of the first 1, 2, ... characters from each place, which
        means nothing past its run's end; and int64 [runs + 1], where each run starts.
    """
    codes = np.frombuffer("".join(runs).encode("utf-32-le", "surrogatepass"), "<u4")
    symbols = np.r_[codes + 1, np.zeros(longest, np.int64)]
    windows = np.lib.stride_tricks.sliding_window_view(symbols, longest)[:-1]
    return np.cumsum(windows * POWERS[:longest], axis=1), np.cumsum([0, *map(len, runs)])


def span_keys(runs: Sequence[str]) -> np.ndarray:
    """Each run has its marks, and from 1 to LONGEST_SPAN characters."""
    keys, bounds = keys_from_each_place(runs, LONGEST_SPAN)
    return keys[bounds[:-1], np.diff(bounds) - 1]


def rarities(shares: np.ndarray) -> np.ndarray:
    """Each n-gram's inverse document frequency, from the share of the texts that hold it."""
    return (1 - np.log(np.where(shares > 0, shares, 1))).astype(np.float32)
