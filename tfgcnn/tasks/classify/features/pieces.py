"""Cutting words into the pieces that have pretrained vectors, by greedy longest match."""

import tensorflow as tf

from tfgcnn.inference.keys import LONGEST_SPAN, MISSING
from tfgcnn.tasks.classify.features.keys import KeyTable, spans


def cut_into_pieces(words: tf.Tensor, table: KeyTable) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes the longest piece at each word's start, and so on. It skips what no piece covers.

    A first piece is spelled with the mark of a word's start, and a whole word with both marks.

    Args:
        words: string [words].

    Returns:
        int32 [pieces] twice, in order: each piece's word, and its row of the table.
    """
    runs = spans(words, 1, LONGEST_SPAN)
    rows, size = table(runs.keys), runs.bounds[-1]
    # The runs from one start come shortest first, so the last that is found is the longest.
    found = tf.where(tf.equal(rows, MISSING), -1, tf.range(tf.size(rows)))
    longest = tf.math.unsorted_segment_max(found, runs.starts, size)
    next_place = tf.where(
        longest >= 0, tf.gather(runs.ends, tf.maximum(longest, 0)), tf.range(size) + 1
    )
    # Every word's end leads to the next word's start. Each round doubles the length of a leap.
    leap = tf.concat([next_place, [size]], axis=0)
    reached = tf.math.unsorted_segment_max(tf.ones_like(runs.bounds), runs.bounds, size + 1)
    for _ in range((LONGEST_SPAN - 1).bit_length()):
        reached = tf.maximum(reached, tf.math.unsorted_segment_max(reached, leap, size + 1))
        leap = tf.gather(leap, leap)
    taken = tf.gather_nd(longest, tf.where((reached[:-1] > 0) & (longest >= 0)))
    return tf.gather(runs.words, taken), tf.gather(rows, taken)
