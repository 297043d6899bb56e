"""Asking TensorFlow what the tokenizer does with each character. It takes seconds.

Python's own Unicode tables differ from TensorFlow's on some hundreds of characters.
"""

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text import normalise
from tfgcnn.engine.text.tokenizer import ALONE, MARK, SPACE, tokenize
from tfgcnn.inference.unicode import CODES, SMALL_SIGMA, Characters, UnicodeTables

# The other planes hold only unassigned and private characters, each of which stands alone.
_ASKED = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0xE1000]
# For roles, one code point stands for each gap after those planes.
_ASKED_FOR_ROLES = np.r_[0:0x40001, 0xE0000:0xF0001]


def probed_tables() -> UnicodeTables:
    lower, *flags = _characters()
    upper = np.flatnonzero(lower != np.arange(CODES))
    kinds = np.packbits(flags, axis=0, bitorder="little")[0]
    kind_starts, roles = _run_starts(kinds), _roles(_ASKED_FOR_ROLES)
    role_starts = _run_starts(roles)
    columns = [*normalise.tables(), upper, lower[upper], kind_starts, kinds[kind_starts]]
    columns += [_ASKED_FOR_ROLES[role_starts], roles[role_starts]]
    return UnicodeTables(*(column.astype(np.int32) for column in columns))


def _run_starts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]])


def _roles(codes: np.ndarray) -> np.ndarray:
    """Tries each between two letters, and after a symbol. `RoleTable` names the roles."""
    amid, after = (
        tokenize(tf.constant(utf8(map(trial.format, map(chr, codes))))).row_lengths().numpy()
        for trial in ("a{}a", "!{}")
    )
    is_apostrophe = np.isin(codes, list(map(ord, "'’")))
    cases = [(after == 1) & (amid == 2), after == 1, amid == 1, is_apostrophe]
    return np.select(cases, list(map(ord, " ML'")), ord("A"))


def _characters() -> Characters:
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
