"""Hash tables that do not pile up in a process that trains or loads many models."""

import contextlib
import weakref

import tensorflow as tf

# Freed by the next call, since the collector may run at any point, even inside TensorFlow.
_abandoned: list[tf.Tensor] = []


def hash_table(keys: tf.Tensor, values: tf.Tensor, missing: int) -> tf.lookup.StaticHashTable:
    """Lasts while the object is held. TensorFlow itself keeps a table until the process ends.

    Its anonymous tables are freed, but a session, as in TensorFlow Serving, would find them empty.
    """
    with contextlib.suppress(IndexError):  # Another thread may take the last.
        while _abandoned:
            tf.raw_ops.DestroyResourceOp(resource=_abandoned.pop())
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), missing)
    weakref.finalize(table, _abandoned.append, table.resource_handle)
    return table
