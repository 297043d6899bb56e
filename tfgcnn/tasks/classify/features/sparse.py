"""A sparse matrix in compressed rows, the form in which products with wide rows are fast."""

import tensorflow as tf

# Its kernels are known to take columns that repeat and are in no order. A GPU's may not.
_DEVICE = "/device:CPU:0"


class Compressed:
    def __init__(self, entries: tf.Tensor, weights: tf.Tensor, shape: tf.Tensor) -> None:
        """Takes int64 [entries, 2] in the order of their rows, float32 [entries] and int64 [2].

        Entries of one place add up.
        """
        self._shape = shape
        # The kernels refuse a matrix with no rows or no columns, as an empty replica's would be.
        with tf.device(_DEVICE):
            self._matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(
                indices=entries, values=weights, dense_shape=tf.maximum(shape, 1)
            )

    @classmethod
    def of_equal_rows(
        cls, columns: tf.Tensor, weights: tf.Tensor, count: tf.Tensor
    ) -> "Compressed":
        """Takes int32 [rows, entries] out of `count` columns, and float32 [rows * entries]."""
        columns = tf.cast(columns, tf.int64)
        rows = tf.broadcast_to(
            tf.range(columns.shape[0], dtype=tf.int64)[:, None], tf.shape(columns)
        )
        entries = tf.transpose(tf.reshape(tf.stack([rows, columns]), [2, -1]))
        return cls(entries, weights, tf.cast([columns.shape[0], count], tf.int64))

    def times(self, dense: tf.Tensor, transposed: bool = False) -> tf.Tensor:
        """Multiplies this matrix, or its transpose, with float32 [rows, channels]."""
        matrix, channels = self._matrix, dense.shape[1]
        dense = tf.pad(dense, [[0, tf.maximum(1 - tf.shape(dense)[0], 0)], [0, 0]])
        with tf.device(_DEVICE):
            if transposed:  # Faster than the product's own transpose_a.
                matrix = tf.raw_ops.SparseMatrixTranspose(input=matrix, type=tf.float32)
            product = tf.raw_ops.SparseMatrixMatMul(a=matrix, b=dense)
        return tf.ensure_shape(product[: self._shape[int(transposed)]], [None, channels])
