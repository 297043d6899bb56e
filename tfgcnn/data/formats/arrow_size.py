"""Measuring what an Arrow file unpacks to, before its values become Python's."""

import functools
from typing import IO, Any

import numpy as np
import pyarrow
import pyarrow.compute

_VALUE_BYTES = 4  # What any value counts for, even a null.
_FRAME_STARTS = (0xFD2FB528, 0x184D2204)  # Of Zstandard and LZ4.
_IMPOSSIBLE = 1 << 40


def decompressed_size(file: IO[bytes]) -> int:
    """The sum of the lengths that compressed buffers state, which pyarrow would allocate.

    Each such buffer starts at a multiple of 8 bytes, with its length and then its frame.
    """
    size, last = 0, b""
    for block in iter(functools.partial(file.read, 1 << 22), b""):
        words = np.frombuffer(last + block, "<u8", len(last + block) // 8)
        lengths = words[:-1][np.isin(words[1:] & 0xFFFFFFFF, _FRAME_STARTS)]
        size += int(lengths[lengths < _IMPOSSIBLE].sum())  # Other data can match by chance.
        last = block[-8:]
    return size


def written_out_size(values: Any) -> int:
    """About an array's bytes, with a string counted at each use of it."""
    if isinstance(values, pyarrow.ExtensionArray):
        return written_out_size(values.storage)
    kind, size = values.type, _VALUE_BYTES * len(values)
    if pyarrow.types.is_struct(kind) or pyarrow.types.is_union(kind):
        return size + sum(written_out_size(values.field(n)) for n in range(kind.num_fields))
    if pyarrow.types.is_run_end_encoded(kind):
        runs = np.diff(values.run_ends.to_numpy(), prepend=0)
        return size + int(_lengths(values.values) @ runs.astype(float))
    if pyarrow.types.is_dictionary(kind):
        return size + int(_lengths(values.dictionary)[values.indices.drop_null().to_numpy()].sum())
    if pyarrow.types.is_nested(kind):
        return size + written_out_size(values.values)
    if kind in (pyarrow.string_view(), pyarrow.binary_view()):
        return size + int(_lengths(values).sum())
    return max(size, values.nbytes)


def _lengths(values: Any) -> np.ndarray:
    """Each value's bytes, or their mean for values that are no strings."""
    if len(values) and values.type in (pyarrow.string_view(), pyarrow.binary_view()):
        # A view is four 32-bit numbers, of which the first is the length.
        lengths = np.frombuffer(values.buffers()[1], "<i4", 4 * len(values))[::4]
        return lengths * values.is_valid().to_numpy(zero_copy_only=False)
    try:
        return pyarrow.compute.binary_length(values).fill_null(0).to_numpy()
    except pyarrow.ArrowNotImplementedError:
        return np.broadcast_to(written_out_size(values) // max(len(values), 1), len(values))
