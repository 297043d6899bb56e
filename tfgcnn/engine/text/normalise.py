"""Unicode compatibility decomposition (NFKD) from core TensorFlow ops, which have none."""

import functools
from typing import NamedTuple
from unicodedata import ucd_3_2_0

import numpy as np
import tensorflow as tf

_PLAIN_QUOTES = {"‘": "'", "’": "'", "´": "'", "ʼ": "'", "“": '"', "”": '"'}
# Characters that change how a word is drawn but not which word it is: the soft hyphen, joiners,
# direction marks, variation selectors and the byte order mark.
INVISIBLE = [0xAD, *range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x2060, 0x206A)]
INVISIBLE += [*range(0xFE00, 0xFE10), 0xFEFF]


class Tables(NamedTuple):
    replaced: np.ndarray  # Sorted code points that have a replacement,
    starts: np.ndarray  # and where each replacement starts and ends in `pool`.
    pool: np.ndarray
    marks: np.ndarray  # Sorted code points of combining marks,
    mark_classes: np.ndarray  # and the rank of each among the marks on one letter.


@functools.cache
def tables() -> Tables:
    # Python keeps this Unicode version frozen, so a run tokenizes alike on every Python.
    unicode = ucd_3_2_0
    replacements = dict.fromkeys(INVISIBLE, "")
    marks = {}
    for code in [*range(0x80, 0xD800), *range(0xE000, 0x20000), *range(0x2F800, 0x2FA20)]:
        character = chr(code)
        plain = _PLAIN_QUOTES.get(character) or unicode.normalize("NFKD", character)
        if plain != character:
            # Spaces keep "Acme™" and "1½" from becoming "acmetm" and "11/2".
            apart = unicode.category(character) in ("So", "No")
            replacements[code] = f" {plain} " if apart else plain
        elif rank := unicode.combining(character):
            marks[code] = rank
    codes, texts = zip(*sorted(replacements.items()), strict=True)
    starts = np.cumsum([0, *map(len, texts)])
    columns = (codes, starts, list(map(ord, "".join(texts))), list(marks), list(marks.values()))
    return Tables(*(np.array(column, np.int32) for column in columns))


def normalise(texts: tf.Tensor) -> tf.Tensor:
    """Gives every way of writing a character one form. Bad bytes become U+FFFD.

    Args:
        texts: string [batch], any bytes.

    Returns:
        string [batch], valid UTF-8.
    """
    rows = tf.where(~tf.strings.regex_full_match(texts, r"[\x00-\x7f]*"))
    return tf.cond(
        tf.size(rows) > 0,
        lambda: tf.tensor_scatter_nd_update(texts, rows, _decompose(tf.gather_nd(texts, rows))),
        lambda: texts,
    )


def _decompose(texts: tf.Tensor) -> tf.Tensor:
    table = tables()
    splits, codes = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8", Tsplits=tf.int32)
    index, found = _find(table.replaced, codes)
    # A character with no replacement is copied from the input, which goes after the pool.
    copied = len(table.pool) + tf.range(tf.size(codes))
    bounds = tf.constant(table.starts)
    starts = tf.where(found, tf.gather(bounds, index), copied)
    ends = tf.where(found, tf.gather(bounds, index + 1), copied + 1)
    pieces = tf.ragged.range(starts, ends, row_splits_dtype=tf.int32)
    codes = tf.gather(tf.concat([table.pool, codes], 0), pieces.values)
    splits = tf.gather(pieces.row_splits, splits)
    return tf.raw_ops.UnicodeEncode(
        input_values=_sort_marks(codes, splits), input_splits=splits, output_encoding="UTF-8"
    )


def _sort_marks(codes: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    """Puts the marks on each letter in canonical order: keyboards type Vietnamese either way."""
    table = tables()
    index, found = _find(table.marks, codes)
    places = tf.cast(tf.where(found), tf.int32)
    positions = tf.reshape(places, [-1])
    # This number is shared by adjacent marks of one text, and rises from one run to the next.
    run = positions - tf.range(tf.size(positions)) + tf.searchsorted(splits, positions, "right")
    rank = tf.gather(table.mark_classes, tf.gather(index, positions))
    key = tf.cast(run, tf.int64) * 256 + tf.cast(rank, tf.int64)
    order = tf.math.top_k(-key, tf.size(key)).indices  # Ties keep their order.
    return tf.tensor_scatter_nd_update(codes, places, tf.gather(codes, tf.gather(positions, order)))


def _find(keys: np.ndarray, codes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a valid index into the sorted `keys` for each code, and whether the code is there."""
    table = tf.constant(keys)
    index = tf.minimum(tf.searchsorted(table, codes), len(keys) - 1)
    return index, tf.equal(tf.gather(table, index), codes)
