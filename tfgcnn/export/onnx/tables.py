"""How weights and lookup tables are stored in the file."""

from typing import Any

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.export.onnx.arrays import take
from tfgcnn.export.onnx.graph import FLOAT, INT64, Value, constant, evaluated, is_small, op
from tfgcnn.inference.keys import BASE
from tfgcnn.inference.quantized import Quantized, Weight
from tfgcnn.tasks.classify.core_model import narrowest

_PAGE = 128
# Fuller tables are smaller, and take longer to make.
_KEYS_A_BUCKET, _KEYS_A_SLOT = 4, 0.85


def weight(stored: Weight, factors: Value | None = None) -> Value:
    """An int8 one becomes float32 when the file is loaded."""
    if not isinstance(stored, Quantized):
        return constant(stored) * factors if factors else constant(stored)
    by_row = op.Gather(stored.scales, op.Range(0, len(stored.steps), 1) / stored.group)
    return constant(stored.steps).cast(FLOAT) * (by_row * factors if factors else by_row)


def precomputed(table: Value) -> Value:
    """For a large table that is made from others, each step of which a runtime would hold."""
    if is_small():
        return table
    values = evaluated(table)
    return integers(values) if values.dtype == np.int64 else constant(values)


def integers(values: Any) -> Value:
    """An int64 constant that takes as few bytes in the file as its values allow."""
    stored = narrowest(values)
    return constant(stored) if stored.dtype == np.int64 else constant(stored).cast(INT64)


def by_code(table: np.ndarray, codes: Value) -> Value:
    """Looks up a table of every code point. Its pages repeat, and are stored once."""
    numbers: dict[bytes, int] = {}
    pages = [numbers.setdefault(page.tobytes(), len(numbers)) for page in table.reshape(-1, _PAGE)]
    values = integers(np.frombuffer(b"".join(numbers), table.dtype))
    return take(values, take(integers(pages) * _PAGE, codes / _PAGE) + codes % _PAGE)


class KeyTable:
    """Maps int64 keys to their rows, counted from 1, or to 0.

    It is a perfect hash ("hash and displace", Belazzougui et al. 2009), so a runtime has no table
    to build when it loads the file.
    """

    def __init__(self, keys: np.ndarray, findable: Any = True) -> None:
        keys = np.asarray(keys, np.int64)
        rows = np.flatnonzero(np.broadcast_to(findable, keys.shape))
        buckets = 2 ** (len(rows) // _KEYS_A_BUCKET).bit_length()
        size = 2 * int(len(rows) / _KEYS_A_SLOT / 2) + 11
        self._mask, self._divisor = buckets - 1, 2**64 // size + 1
        tries, slots = _placed(keys[rows], buckets, size, self._divisor)
        by_slot = np.zeros(size, np.int32)
        by_slot[slots] = rows + 1
        self._factors, self._rows = integers(2 * tries + 1) * BASE, constant(by_slot)
        self._keys = constant(np.r_[0, np.where(findable, keys, 0)])

    def __call__(self, keys: Value) -> Value:
        factors = take(self._factors, op.BitwiseAnd(keys, self._mask))
        # Half of the slots come out negative, and count from the end.
        rows = take(self._rows, keys * factors / self._divisor)
        found = op.Equal(take(self._keys, rows), keys)
        return rows.cast(INT64) * found.cast(INT64)


def _placed(keys: np.ndarray, buckets: int, size: int, divisor: int) -> tuple[np.ndarray, ...]:
    """For each bucket, the largest first, tries factors until all its keys fall on free slots.

    Returns:
        The number of each bucket's factor, and each key's slot.
    """
    if len(np.unique(keys)) < len(keys):
        raise UserError(
            f"{arg('format')}=onnx gives two of this run's words one hash.",
            f"Leave {arg('format')} out.",
        )
    owners, tries = keys % buckets, np.zeros(buckets, np.int64)
    # The key 0 has slot 0 under any factor.
    sizes = np.bincount(owners, keys != 0, buckets).astype(int)[owners] * (keys != 0)
    slots, taken, claims = np.zeros_like(keys), np.arange(size) == 0, np.zeros(size, np.int64)
    for width in np.setdiff1d(sizes, [0])[::-1]:
        members = np.flatnonzero(sizes == width)
        waiting = members[np.argsort(owners[members], kind="stable")].reshape(-1, width)
        while len(waiting):
            tries[owners[waiting[:, 0]]] += 1
            products = keys[waiting] * (2 * tries[owners[waiting[:, :1]]] + 1) * BASE
            wanted = (products - np.fmod(products, divisor)) // divisor
            done = ~taken[wanted].any(axis=1)
            claims[wanted[done]] = waiting[done]
            done &= (claims[wanted] == waiting).all(axis=1)
            taken[wanted[done]], slots[waiting[done]] = True, wanted[done]
            waiting = waiting[~done]
    return tries, slots
