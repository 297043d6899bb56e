"""Hash tables that do not pile up in a process that trains or loads many models."""

import weakref

import tensorflow as tf

# Freed by the next call, since the collector may run at any point, even inside TensorFlow.
_abandoned: list[tf.Tensor] = []


def hash_table(keys: tf.Tensor, values: tf.Tensor, missing: int) -> tf.lookup.StaticHashTable:
    """TensorFlow itself keeps each table until the process ends.

    Its anonymous tables are freed, but a session, as in TensorFlow Serving, would find them empty.
    """
    while _abandoned:
        tf.raw_ops.DestroyResourceOp(resource=_abandoned.pop())
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), missing)
    weakref.finalize(table, _abandoned.append, table.resource_handle)
    return table
