"""First weights that depend only on a seed and a name, and so not on the order of building."""

import zlib
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf


def random_state(seed: int, name: str) -> np.random.RandomState:
    """RandomState, because NumPy may change the streams of its newer generators."""
    return np.random.RandomState([seed, zlib.crc32(name.encode())])


@keras.saving.register_keras_serializable("tfgcnn")
class Seeded(keras.initializers.Initializer):
    """`scale` is the limit of "uniform" and the deviation of "normal". It multiplies the others."""

    def __init__(
        self,
        distribution: Literal["uniform", "normal", "glorot_uniform", "lecun_normal"],
        seed: int,
        name: str,
        scale: float = 1.0,
    ) -> None:
        self.distribution, self.seed, self.name, self.scale = distribution, seed, name, scale

    def __call__(self, shape: tuple[int, ...], dtype: str | None = None) -> tf.Tensor:
        *taps, inputs, outputs = shape
        scale, random = self.scale, random_state(self.seed, self.name)
        if self.distribution == "glorot_uniform":
            scale *= np.sqrt(6 / (np.prod(taps) * (inputs + outputs)))
        if self.distribution == "lecun_normal":
            scale *= (np.prod(taps) * inputs) ** -0.5
        if self.distribution.endswith("uniform"):
            return tf.constant(random.uniform(-scale, scale, shape), dtype or "float32")
        return tf.constant(random.normal(0, scale, shape), dtype or "float32")

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))
