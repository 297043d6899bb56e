"""Keras's own layers, with this project's seeded first weights."""

from collections.abc import Sequence
from typing import Any

import keras

from tfgcnn.engine.layers.initializers import Seeded

NORM_EPSILON = 1e-5
DROPOUT = "_dropout"  # Ends a dropout layer's name.


def built(layers: Sequence[keras.Layer], channels: int) -> list[keras.Layer]:
    """Builds layers that follow one another, from [batch, time, channels] on."""
    shape: tuple[Any, ...] = (None, None, channels)
    for layer in layers:
        layer.build(shape)
        shape = layer.compute_output_shape(shape)
    return list(layers)


def dense(
    name: str, seed: int, inputs: int, units: int, dtype: Any = "float32", gain: float = 1.0
) -> keras.layers.Dense:
    """For each position of [batch, time, inputs]."""
    first = Seeded("lecun_normal", seed, name, gain)
    layer = keras.layers.Dense(units, kernel_initializer=first, dtype=dtype, name=name)
    layer.build((None, None, inputs))
    return layer


def output_layer(
    name: str, seed: int, inputs: int, units: int, max_norm: float = 0.0, l2: float = 0.0
) -> keras.layers.Dense:
    """For [batch, inputs], in float32 at any precision. `l2` weighs half the squared norm."""
    layer = keras.layers.Dense(
        units,
        kernel_initializer=Seeded("glorot_uniform", seed, name),
        kernel_constraint=keras.constraints.MaxNorm(max_norm, axis=0) if max_norm else None,
        kernel_regularizer=keras.regularizers.L2(l2 / 2) if l2 else None,
        dtype="float32",
        name=name,
    )
    layer.build((None, inputs))
    return layer


def layer_norm(name: str, dtype: Any = "float32") -> keras.layers.LayerNormalization:
    return keras.layers.LayerNormalization(epsilon=NORM_EPSILON, dtype=dtype, name=name)


def dropout(
    site: str, rate: float, dtype: Any = "float32", whole_tokens: bool = False
) -> keras.layers.Dropout:
    """`site` is a name that no other dropout in the model has."""
    noise_shape = (None, None, 1) if whole_tokens else None
    return keras.layers.Dropout(rate, noise_shape, dtype=dtype, name=site + DROPOUT)


def lstm(
    name: str, seed: int, units: int, dtype: Any = "float32", go_backwards: bool = False
) -> keras.layers.LSTM:
    return keras.layers.LSTM(
        units,
        kernel_initializer=Seeded("lecun_normal", seed, f"{name}_input"),
        recurrent_initializer=Seeded("glorot_uniform", seed, name),
        return_sequences=True,
        go_backwards=go_backwards,
        dtype=dtype,
        name=name,
    )


def two_way_lstm(
    name: str, seed: int, units: int, dtype: Any = "float32"
) -> keras.layers.Bidirectional:
    both = keras.layers.Bidirectional(
        lstm(f"{name}_forward", seed, units, dtype),
        backward_layer=lstm(f"{name}_backward", seed, units, dtype, go_backwards=True),
        dtype=dtype,
        name=name,
    )
    for layer in (both, both.forward_layer, both.backward_layer):
        layer.supports_masking = True  # They do, but Keras 3.16 warns that they do not.
    return both
