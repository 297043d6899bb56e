"""The path of each variable of a model, and moving values between variables and named arrays.

A path is the same in every process, which Keras's automatic names are not. It keys checkpoints,
optimizer slots and histograms.
"""

import collections
import re
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.inference.quantized import Weight

Variables = Mapping[str, tf.Variable]

# Where checkpoints do not use Keras's name for a stock layer's weight.
_STORED_PARTS = {"embeddings": "table", "gamma": "scale", "beta": "shift"}


def weights_of(layer: keras.Layer) -> dict[str, keras.Variable]:
    """By path. This project names its layers, and a path in them is `<layer>.<part>`."""
    if hasattr(layer, "by_path"):
        return dict(layer.by_path())
    if isinstance(layer, keras.layers.Bidirectional):
        forward = _of_lstm(layer.forward_layer, f"{layer.name}_forward")
        return forward | _of_lstm(layer.backward_layer, f"{layer.name}_backward")
    if isinstance(layer, keras.layers.LSTM):
        return _of_lstm(layer, layer.name)
    nested: dict[str, keras.Variable] = {}
    for part in sublayers(layer).values():
        nested |= weights_of(part)
    known = set(map(id, nested.values()))
    own = (weight for weight in layer.weights if id(weight) not in known)
    return {f"{layer.name}.{_STORED_PARTS.get(x.name, x.name)}": x for x in own} | nested


def _of_lstm(layer: keras.layers.LSTM, name: str) -> dict[str, keras.Variable]:
    return {
        f"{name}_input.kernel": layer.cell.kernel,
        f"{name}_input.bias": layer.cell.bias,
        f"{name}.recurrent": layer.cell.recurrent_kernel,
    }


def by_attributes(top: keras.Layer, top_path: str) -> dict[str, keras.Variable]:
    """For layers that may have no names: paths such as `<top_path>.blocks.0.dense.kernel`.

    It includes the state of random seeds.
    """
    found: dict[str, keras.Variable] = {}
    seen: set[int] = set()

    def visit(layer: keras.Layer, path: str) -> None:
        seen.add(id(layer))
        for attribute, part in sublayers(layer).items():
            if id(part) not in seen:
                visit(part, f"{path}.{attribute}")
        own = [variable for variable in layer.variables if id(variable) not in seen]
        names = collections.Counter(variable.name for variable in own)
        for number, variable in enumerate(own):
            is_automatic = re.fullmatch(r"variable(_\d+)?", variable.name)
            has_name = names[variable.name] == 1 and not is_automatic
            found[f"{path}.{variable.name if has_name else number}"] = variable
            seen.add(id(variable))

    visit(top, top_path)
    return found


def sublayers(layer: keras.Layer) -> dict[str, keras.Layer]:
    """Those in its public attributes, and in lists and dicts there, by the way to each."""
    attributes = {name: value for name, value in vars(layer).items() if not name.startswith("_")}
    found = {
        ".".join(map(str, way)): value
        for way, value in keras.tree.flatten_with_path(attributes)
        if isinstance(value, keras.Layer)
    }
    if isinstance(layer, keras.Model):  # A Sequential or functional one keeps them privately.
        named = set(map(id, found.values()))
        found |= {f"layers.{n}": x for n, x in enumerate(layer.layers) if id(x) not in named}
    return found


def trainable_weights_of(model: keras.Model) -> dict[str, keras.Variable]:
    paths = {id(weight): path for path, weight in weights_of(model).items()}
    return {paths[id(weight)]: weight for weight in model.trainable_weights}


def variables_of(model: keras.Layer) -> dict[str, tf.Variable]:
    """The TensorFlow variables behind a model, by path."""
    return {path: weight.value for path, weight in weights_of(model).items()}


def snapshot(variables: Variables) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def restore(variables: Variables, arrays: Mapping[str, Weight]) -> None:
    """Raises ValueError, and changes nothing, unless every variable has an array of its shape."""
    values = {}
    for name, variable in variables.items():
        shape = tuple(variable.shape)
        if name in arrays:
            values[name] = with_taps(arrays[name], shape)
        if name not in values or values[name].shape != shape:
            raise ValueError(f"it has no {name} of shape {shape}")
    for name, variable in variables.items():
        variable.assign(values[name])


def with_taps(array: Weight, shape: tuple[int, ...]) -> Weight:
    """Formats 1 and 2 laid a causal kernel's taps end to end, and its optimizer's slots too."""
    is_flat = len(shape) == 3 and array.shape == (shape[0] * shape[1], shape[2])
    return array.reshape(shape) if is_flat and isinstance(array, np.ndarray) else array
