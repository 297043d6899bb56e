"""Moving weights between variables and named arrays."""

import zlib
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

Variables = Mapping[str, tf.Variable]


def variables_of(model: keras.Model) -> dict[str, tf.Variable]:
    """The TensorFlow variables behind a model, under the names that checkpoints use."""
    return {weight.name: weight.value for weight in model.weights}


def snapshot(variables: Variables) -> dict[str, np.ndarray]:
    return {name: variable.numpy() for name, variable in variables.items()}


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), total)
    return total


def restore(variables: Variables, arrays: Mapping[str, np.ndarray]) -> None:
    """Raises ValueError, and changes nothing, unless every variable has an array of its shape."""
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise ValueError(f"it has no {name} of shape {tuple(variable.shape)}")
    for name, variable in variables.items():
        variable.assign(arrays[name])
