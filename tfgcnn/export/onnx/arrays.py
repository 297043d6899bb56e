"""What ONNX lacks for flat int64 arrays, and for ragged ones.

A ragged array is its items end to end, and `bounds`, int64 [rows + 1]: where each row starts.
"""

from typing import Any

import numpy as np
from onnx import numpy_helper

from tfgcnn.export.onnx.graph import DOUBLE, FLOAT, INT64, Value, op


def take(values: Any, places: Any) -> Value:
    """For flat arrays. It is several times as fast as Gather."""
    return op.GatherElements(values, places)


def where(mask: Value) -> Value:
    return op.Reshape(op.NonZero(mask), [-1])


def join(*parts: Any) -> Value:
    return op.Concat(*parts, axis=0)


def count(values: Value) -> Value:
    """Returns int64 [1], the size of the first axis."""
    return op.Shape(values, end=1)


def positions(values: Value) -> Value:
    return op.Range(0, op.Size(values), 1)


def full(shape: Any, value: Any) -> Value:
    return op.ConstantOfShape(shape, value=numpy_helper.from_array(np.array([value])))


def cumsum(values: Value) -> Value:
    return op.CumSum(values, 0)


def bounds_of(sizes: Value) -> Value:
    return cumsum(join([0], sizes))


def diff(values: Value) -> Value:
    return values[1:] - values[:-1]


def previous(values: Value, first: Any) -> Value:
    return join([first], values)[:-1]


def owners(bounds: Value) -> Value:
    """Each item's row."""
    inner = bounds[1:]
    return cumsum(added(full(bounds[-1:] + 1, 0), inner, full(count(inner), 1)))[:-1]


def ranges(starts: Value, sizes: Value) -> tuple[Value, Value]:
    """Counts on from each start. Returns all the numbers, and their bounds."""
    bounds = bounds_of(sizes)
    jumps = join(starts, [0]) - join([1], starts + sizes)
    return cumsum(added(full(bounds[-1:] + 1, 1), bounds, jumps))[:-1], bounds


def inserted(values: Value, places: Value, others: Value) -> Value:
    """Puts `others` among `values`, so that they end up at `places`, which rise."""
    size = count(places)
    sources = cumsum(op.ScatterElements(full(count(values) + size, 1), places, full(size, 0)))
    return op.ScatterElements(take(join([0], values), sources), places, others)


def kept(mask: Value, bounds: Value) -> tuple[Value, Value]:
    """The places of the items at which `mask` is true, and their bounds."""
    return where(mask), take(bounds_of(mask.cast(INT64)), bounds)


def sort(keys: Value) -> tuple[Value, Value]:
    """Returns them rising, and their order. Ties keep theirs."""
    return op.TopK(keys, count(keys), largest=0, outputs=2)


def running_sums(rows: Value, bounds: Value) -> Value:
    """The sums of float32 [1 + items, channels] before `bounds`. The first row must be zero.

    Their differences are the sums of the rows between. They are float64, so that a sum does not
    depend on what came before it. ScatterND would add too, but its threads race.
    """
    return op.Gather(cumsum(rows.cast(DOUBLE)), bounds)


def sums_between(rows: Value, bounds: Value) -> Value:
    """Takes the same. Returns float32 [rows, channels]."""
    return diff(running_sums(rows, bounds)).cast(FLOAT)


def added(values: Value, places: Value, amounts: Value) -> Value:
    return op.ScatterElements(values, places, amounts, reduction="add")
