"""An array of weights as int8. It is turned back into float32 to compute with."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

# So many values at least share a scale, or the scales would be much of a narrow table's size.
_VALUES_TO_A_SCALE = 32
_SMALLEST_WEIGHT = 256  # In values.


@dataclasses.dataclass(frozen=True)
class Quantized:
    """Each value is within 1/254 of the largest that shares its scale.

    Attributes:
        steps: int8, of the array's shape.
        scales: float32 with as many axes. Row `n` of `steps` is times row `n // group` of these.
    """

    steps: np.ndarray
    scales: np.ndarray
    group: int

    @classmethod
    def of(cls, array: np.ndarray) -> "Quantized":
        group = math.ceil(_VALUES_TO_A_SCALE / array[0].size)
        # A convolution's first axis is its few taps, so each of their rows has a scale too.
        by_row = array.ndim == 3 and array.shape[2] >= _VALUES_TO_A_SCALE
        axes = 2 if by_row else tuple(range(1, array.ndim))
        largest = np.abs(array).max(axis=axes, keepdims=True)
        scales = np.maximum.reduceat(largest, np.arange(0, len(array), group)) / 127
        divisors = np.where(scales > 0, scales, 1)[np.arange(len(array)) // group]
        return cls(np.rint(array / divisors).astype(np.int8), scales.astype(np.float32), group)

    def floats(self) -> np.ndarray:
        return self.steps * self.scales[np.arange(len(self.steps)) // self.group]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.steps.shape

    @property
    def nbytes(self) -> int:
        return self.steps.nbytes + self.scales.nbytes


Weight = np.ndarray | Quantized


def is_worth_quantizing(shape: Sequence[int]) -> bool:
    """Small weights, and biases, stay float32."""
    return len(shape) > 1 and math.prod(shape) >= _SMALLEST_WEIGHT


def quantized(weight: Weight) -> Weight:
    if isinstance(weight, Quantized) or not is_worth_quantizing(weight.shape):
        return weight
    return Quantized.of(weight)
