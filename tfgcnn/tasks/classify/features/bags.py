"""Weighted bags of a table's rows: a sparse matrix that names each row it uses only once."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfgcnn.engine.layers.core import on_gpu
from tfgcnn.engine.layers.gradients import custom_gradient
from tfgcnn.tasks.classify.features.sparse import Compressed


class Bags(NamedTuple):
    """A bag for each text, or for each distinct word.

    Attributes:
        ids: int32 [used], the table's rows that are in any bag.
        entries: int64 [entries, 2], a bag and a place in `ids`.
        weights: float32 [entries].
        shape: int64 [2], the numbers of bags and of `ids`.
    """

    ids: tf.Tensor
    entries: tf.Tensor
    weights: tf.Tensor
    shape: tf.Tensor

    @classmethod
    def of(cls, bags: tf.Tensor, ids: tf.Tensor, weights: tf.Tensor, count: tf.Tensor) -> "Bags":
        """Takes each entry's bag, row and weight, and the number of bags."""
        used, places = tf.unique(ids)
        entries = tf.cast(tf.stack([bags, places], axis=1), tf.int64)
        return cls(used, entries, weights, tf.cast(tf.stack([count, tf.size(used)]), tf.int64))

    def sum(self, rows: tf.Tensor) -> tf.Tensor:
        """Maps the table's rows at `ids`, float32 [used, channels], to [bags, channels]."""
        return self._times(rows, transposed=False)

    def sum_in_training(self, rows: tf.Tensor) -> tf.Tensor:
        """The same, faster on a CPU for many wide rows. Entries are in the order of their bags."""
        if on_gpu():
            return self.sum(rows)
        matrix = Compressed(self.entries, self.weights, self.shape)

        @custom_gradient
        def product(dense: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                upstream = tf.ensure_shape(upstream, [None, rows.shape[1]])
                return matrix.times(upstream, transposed=True)

            return matrix.times(dense), gradient

        return product(rows)

    def through(self, inner: "Bags") -> "Bags":
        """Takes `ids` for bags of `inner`, whose entries are in the order of their bags."""
        owners = tf.cast(inner.entries[:, 0], tf.int32)
        starts, ends = (tf.searchsorted(owners, self.ids, side) for side in ("left", "right"))
        bags, places, weights = self.repeated(starts, ends)
        entries = tf.stack([bags, tf.gather(inner.entries[:, 1], places)], axis=1)
        shape = tf.stack([self.shape[0], inner.shape[1]])
        return Bags(inner.ids, entries, weights * tf.gather(inner.weights, places), shape)

    def repeated(self, starts: tf.Tensor, ends: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Gives each of `ids` a range of numbers, and an entry once for each number in its range.

        Returns:
            The new entries' bags, numbers and weights.
        """
        bags, places = tf.unstack(self.entries, 2, axis=1)
        numbers = tf.ragged.range(tf.gather(starts, places), tf.gather(ends, places))
        entries = numbers.value_rowids()
        return tf.gather(bags, entries), numbers.values, tf.gather(self.weights, entries)

    def spread(self, values: tf.Tensor) -> tf.Tensor:
        """The other way: maps float32 [bags, channels] to [used, channels]."""
        return self._times(values, transposed=True)

    def _times(self, dense: tf.Tensor, transposed: bool) -> tf.Tensor:
        product = tf.raw_ops.SparseTensorDenseMatMul(
            a_indices=self.entries, a_values=self.weights, a_shape=self.shape, b=dense,
            adjoint_a=transposed,
        )  # fmt: skip
        return tf.ensure_shape(product, [None, dense.shape[1]])
