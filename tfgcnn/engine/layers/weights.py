"""Moving weights between variables and named arrays."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.inference.quantized import Weight

Variables = Mapping[str, tf.Variable]


def variables_of(model: keras.Model) -> dict[str, tf.Variable]:
    """The TensorFlow variables behind a model, under the names that checkpoints use."""
    return {weight.name: weight.value for weight in model.weights}


def snapshot(variables: Variables) -> dict[str, np.ndarray]:
    return {name: variable.numpy() for name, variable in variables.items()}


def restore(variables: Variables, arrays: Mapping[str, Weight]) -> None:
    """Raises ValueError, and changes nothing, unless every variable has an array of its shape."""
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise ValueError(f"it has no {name} of shape {tuple(variable.shape)}")
    for name, variable in variables.items():
        variable.assign(arrays[name])
