"""Answering a batch of raw strings in groups of similar length, inside the graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfgcnn.engine.task import Tensors

# The most bytes in a group, counting each text as long as its longest. A larger group shares more
# of its words; a smaller one stays in the processor's cache.
_GROUP_BYTES = 1 << 17
# A text under half as long as its group's longest starts a new one, unless it saves less than this.
_SMALLEST_SAVING = 1 << 15


def by_length(
    answer: Callable[[tf.Tensor], Tensors],
    rows: tf.Tensor,
    none: Tensors,
    most_rows: Any = _GROUP_BYTES,
    at_once: int = 1,
) -> Tensors:
    """So no text pays for a long one's padding, and no batch is too large for memory.

    Args:
        answer: maps some of the `rows` to tensors with a row for each.
        rows: string [batch, sides].
        none: what `answer` would give for no rows.
        at_once: how many groups may run side by side.
    """
    count = tf.shape(rows)[0]
    # A text's bytes stand in for its tokens, which are not known yet.
    sizes, order = tf.math.top_k(tf.reduce_max(tf.strings.length(rows), axis=1) + 1, count)

    def more(start: tf.Tensor, done: Tensors) -> tuple[tf.Tensor, Tensors]:
        longest = sizes[start]
        end = tf.minimum(start + tf.clip_by_value(_GROUP_BYTES // longest, 1, most_rows), count)
        half = tf.searchsorted(-sizes, [-(longest // 2)])[0]
        end = tf.where(end - half > _SMALLEST_SAVING // (longest // 2 + 1), half, end)
        group = answer(tf.gather(rows, order[start:end]))
        return end, {name: tf.concat([done[name], group[name]], 0) for name in none}

    shapes = {name: tf.TensorShape([None, *part.shape[1:]]) for name, part in none.items()}
    _, done = tf.while_loop(
        lambda start, _: start < count,
        more,
        (tf.constant(0), dict(none)),
        (tf.TensorShape([]), shapes),
        parallel_iterations=at_once,
    )
    places = tf.math.invert_permutation(order)
    return {name: tf.gather(part, places) for name, part in done.items()}
