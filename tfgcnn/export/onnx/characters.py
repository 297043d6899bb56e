"""What the tokenizer does with each character, found by asking TensorFlow.

Python's own Unicode tables differ from TensorFlow's on some hundreds of characters.
"""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.text.tokenizer import ALONE, MARK, SPACE

CODES = 0x110000
# The other planes hold only unassigned and private characters, each of which stands alone.
_ASKED = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0xE1000]
SIGMA, SMALL_SIGMA, FINAL_SIGMA = map(ord, "Σσς")


class Characters(NamedTuple):
    """Each has a value for every code point.

    Attributes:
        lower: its lower case.
        space, alone, mark: whether that matches the tokenizer's pattern of this name.
        cased, ignorable: whether it decides, or is passed over in deciding, if a sigma is final.
    """

    lower: np.ndarray
    space: np.ndarray
    alone: np.ndarray
    mark: np.ndarray
    cased: np.ndarray
    ignorable: np.ndarray


@functools.cache
def characters() -> Characters:
    def table(values: np.ndarray, others: bool | np.ndarray = False) -> np.ndarray:
        whole = np.broadcast_to(others, CODES).copy()
        whole[_ASKED] = values
        return whole

    def matches(pattern: str) -> np.ndarray:
        return tf.strings.regex_full_match(_each(lower), pattern).numpy()

    space = tf.strings.regex_full_match(_each(_ASKED), SPACE).numpy()
    codes = np.where(space, ord(" "), _ASKED)
    # Only a few characters that normalising replaces have a longer lower case.
    codes[tf.strings.length(_lowered(_each(codes)), unit="UTF8_CHAR").numpy() != 1] = ord(" ")
    lower = _lower_amid("{}", codes)[:, 0]
    cased = _lower_amid("aΣ{} ", codes)[:, 1] == SMALL_SIGMA
    ignorable = (_lower_amid("aΣ{}a ", codes)[:, 1] == SMALL_SIGMA) & ~cased
    return Characters(
        table(lower, np.arange(CODES)), table(space), table(matches(ALONE), True),
        table(matches(MARK)), table(cased), table(ignorable),
    )  # fmt: skip


def _each(codes: np.ndarray) -> tf.Tensor:
    return tf.strings.unicode_encode(codes.astype(np.int32)[:, None], "UTF-8")


def _lowered(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(texts, encoding="utf-8")


def _lower_amid(pattern: str, codes: np.ndarray) -> np.ndarray:
    """Puts each code in the pattern. Returns int [codes, places], the lower case of it all."""
    before, after = ([*map(ord, part)] for part in pattern.split("{}"))
    rows = np.tile(np.array([*before, 0, *after], "<u4"), (len(codes), 1))
    rows[:, len(before)] = codes
    text = _lowered(tf.constant(rows.tobytes().decode("utf-32-le"))).numpy().decode()
    return np.frombuffer(text.encode("utf-32-le"), "<u4").reshape(rows.shape).astype(np.int64)
