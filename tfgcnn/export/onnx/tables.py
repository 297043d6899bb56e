"""How weights and lookup tables are stored in the file."""

from typing import Any

import numpy as np

from tfgcnn.engine.layers.quantized import Quantized
from tfgcnn.export.onnx.arrays import take
from tfgcnn.export.onnx.graph import FLOAT, INT32, INT64, Value, constant, op
from tfgcnn.tasks.classify.features.keys import BASE

_PAGE = 128
# Fuller tables are smaller, and take longer to make.
_KEYS_A_BUCKET, _KEYS_A_SLOT = 3, 0.85


def weight(variable: Any) -> Value:
    """Takes a Keras variable. An int8 one becomes float32 when the file is loaded."""
    if not isinstance(stored := variable.value, Quantized):
        return constant(variable.numpy())
    steps, scales, group = stored.arrays()
    return constant(steps).cast(FLOAT) * op.Gather(scales, op.Range(0, len(steps), 1) / group)


def integers(values: Any) -> Value:
    """An int64 constant that takes as few bytes in the file as its values allow."""
    values = np.asarray(values, np.int64)
    for kind in (np.uint8, np.uint16, np.int32):
        if (values.astype(kind) == values).all():
            return constant(values.astype(kind)).cast(INT64)
    return constant(values)


def by_code(table: np.ndarray, codes: Value) -> Value:
    """Looks up a table of every code point. Its pages repeat, and are stored once."""
    numbers: dict[bytes, int] = {}
    pages = [numbers.setdefault(page.tobytes(), len(numbers)) for page in table.reshape(-1, _PAGE)]
    values = integers(np.frombuffer(b"".join(numbers), table.dtype))
    return take(values, take(integers(pages) * _PAGE, codes / _PAGE) + codes % _PAGE)


class KeyTable:
    """Maps int64 keys to their rows, counted from 1, or to 0.

    It is a perfect hash ("hash and displace", Belazzougui et al. 2009), so a runtime has no table
    to build when it loads the file, and a key takes two thirds of the room that it would in one.
    """

    def __init__(self, keys: np.ndarray, findable: Any = True, short: bool = False) -> None:
        """A `short` one checks 32 bits, and so takes one in 2^32 strangers for a key of its own."""
        keys = np.asarray(keys, np.int64)
        rows = np.flatnonzero(np.broadcast_to(findable, keys.shape))
        self._size = _prime_from(len(rows) / _KEYS_A_SLOT)
        self._buckets = _prime_from(len(rows) / _KEYS_A_BUCKET)
        tries, slots = _placed(keys[rows], self._buckets, self._size)
        by_slot = np.zeros(self._size, np.int64)
        by_slot[slots] = rows + 1
        self._salts, self._rows, self._short = integers(tries) * BASE, integers(by_slot), short
        self._keys = constant(np.r_[0, keys].astype(np.int32 if short else np.int64))

    def __call__(self, keys: Value) -> Value:
        salts = take(self._salts, keys % self._buckets)
        rows = take(self._rows, op.BitwiseXor(keys, salts) % self._size)
        found = op.Equal(take(self._keys, rows), keys.cast(INT32) if self._short else keys)
        return rows * found.cast(INT64)


def _placed(keys: np.ndarray, buckets: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each bucket, the largest first, tries salts until all its keys fall on free slots.

    Returns:
        The number of each bucket's salt, and each key's slot.
    """
    if len(np.unique(keys)) < len(keys):
        raise ValueError("two keys are equal")
    owners, tries = keys % buckets, np.zeros(buckets, np.int64)
    sizes, slots = np.bincount(owners, minlength=buckets)[owners], np.zeros_like(keys)
    taken, claims = np.zeros(size, bool), np.zeros(size, np.int64)
    for width in np.unique(sizes)[::-1]:
        waiting = np.flatnonzero(sizes == width)
        waiting = waiting[np.argsort(owners[waiting], kind="stable")].reshape(-1, width)
        while len(waiting):
            tries[owners[waiting[:, 0]]] += 1
            wanted = (keys[waiting] ^ tries[owners[waiting[:, :1]]] * BASE) % size
            done = ~taken[wanted].any(axis=1)
            claims[wanted[done]] = waiting[done]
            done &= (claims[wanted] == waiting).all(axis=1)
            taken[wanted[done]], slots[waiting[done]] = True, wanted[done]
            waiting = waiting[~done]
    return tries, slots


def _prime_from(least: float) -> int:
    """The remainder by an odd prime depends on every bit of a key."""
    number = max(int(least) + 1, 11)
    while not (number % np.arange(2, int(number**0.5) + 1)).all():
        number += 1
    return number
