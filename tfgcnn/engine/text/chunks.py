"""Streaming text through TensorFlow ops, a chunk at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from tfgcnn.base.errors import UserError

_CHUNKS_BEFORE_TRACING = 25  # Building the pipeline costs as much as it saves on about so many.
_CHUNK_ROWS, _CHUNK_BYTES = 512, 1 << 18


def through(chunks: tf.data.Dataset, stage: Callable[..., Any]) -> Iterator[Any]:
    """Yields what `stage` makes of each chunk, in order, as NumPy arrays."""
    stage = tf.autograph.experimental.do_not_convert(stage)
    return chunks.map(stage, num_parallel_calls=2, deterministic=True).as_numpy_iterator()


def piped(chunks: Iterable[Any], signature: Any, stage: Callable[..., Any]) -> Iterator[Any]:
    """The same for chunks that Python reads. The first few run eagerly, so small data is quick.

    `signature` is the spec of a chunk, or a dict of specs.
    """
    chunks = iter(chunks)
    for chunk in itertools.islice(chunks, _CHUNKS_BEFORE_TRACING):
        yield tf.nest.map_structure(lambda part: part.numpy(), stage(_tensors(chunk, signature)))
    following = next(chunks, None)
    if following is None:
        return
    faults = []

    def rest() -> Iterator[Any]:
        yield following
        try:
            yield from chunks
        except UserError as error:
            # tf.data would bury the message in an error of its own.
            faults.append(error)

    yield from through(tf.data.Dataset.from_generator(rest, output_signature=signature), stage)
    if faults:
        raise faults[0]


def _tensors(chunk: Any, signature: Any) -> Any:
    if isinstance(signature, dict):
        return {name: tf.constant(chunk[name], spec.dtype) for name, spec in signature.items()}
    return tf.constant(chunk, signature.dtype)


def in_chunks(dataset: tf.data.Dataset, columns: Callable[..., Any]) -> tf.data.Dataset:
    """Regroups a dataset, batched or not, into chunks with few enough rows and bytes.

    `columns` maps an element, or a batch of them, to a tuple of string [batch] and other columns.
    """

    @tf.autograph.experimental.do_not_convert
    def by_size(texts: tf.Tensor, *others: tf.Tensor) -> tf.data.Dataset:
        ends = tf.cumsum(tf.cast(tf.strings.length(texts), tf.int64))
        sizes = tf.unique_with_counts(ends // _CHUNK_BYTES, tf.int64).count
        return tf.data.Dataset.from_tensors((texts, *others)).rebatch(sizes)

    specs = tf.nest.flatten(dataset.element_spec)
    if all(isinstance(spec, tf.TensorSpec) and spec.shape.rank == 0 for spec in specs):
        dataset = dataset.batch(_CHUNK_ROWS)  # Mapping single rows would cost more than tokenizing.
    batches = dataset.map(tf.autograph.experimental.do_not_convert(columns))
    return batches.rebatch(_CHUNK_ROWS).flat_map(by_size)
