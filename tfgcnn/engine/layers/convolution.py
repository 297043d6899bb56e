"""Convolutions over time that honour a mask, plain and gated.

Their weights are float32. They compute in 16 bits if their dtype policy or their input is, so the
trainer can train one model in 16 bits and evaluate it in 32.
"""

import functools
from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers.masks import zero_padding

Shape = tuple[Any, ...]
GATES = {"sigmoid": tf.sigmoid, "silu": lambda gates: gates * tf.sigmoid(gates)}


def gated(responses: tf.Tensor, gate: str = "sigmoid") -> tf.Tensor:
    """The gated linear unit: the second half of the channels gates the first."""
    values, gates = tf.split(responses, 2, axis=-1)
    return values * GATES[gate](gates)


@keras.saving.register_keras_serializable("tfgcnn")
class MaskedConv1D(keras.layers.Conv1D):
    """Keras's convolution, with a stride of 1, for texts whose padding comes last.

    It reads padding as zeros. With "valid" padding, only the windows inside a text are real, and a
    text that is too short for any is extended with zeros to have one.

    `weight_norm` learns each filter's length apart from its direction (arXiv 1602.07868).
    """

    def __init__(
        self, filters: int, kernel_size: int, weight_norm: bool = False, **kwargs: Any
    ) -> None:
        kwargs |= {"autocast": False, "data_format": "channels_last"}
        super().__init__(filters, kernel_size, **kwargs)
        self.weight_norm = weight_norm
        [self.width], [self.dilation] = self.kernel_size, self.dilation_rate
        self.reach = (self.width - 1) * self.dilation
        # How many zeros go before and after a text.
        self.before = {"valid": 0, "same": self.reach // 2, "causal": self.reach}[self.padding]
        self.after = 0 if self.padding == "valid" else self.reach - self.before

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if self.weight_norm:
            first = functools.partial(self.kernel_initializer, tuple(self.kernel.shape))
            self.length = self.add_weight(
                name="length",
                shape=(self.filters,),
                initializer=lambda shape, dtype: _filter_norms(first(dtype=dtype)),
            )

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        """Maps float [batch, time, channels] to [batch, windows, filters]."""
        if self.compute_dtype != "float32":
            inputs = tf.cast(inputs, self.compute_dtype)
        if mask is not None:
            inputs = zero_padding(inputs, mask)
        batch, time = tf.shape(inputs)[0], tf.shape(inputs)[1]
        after = tf.maximum(self.after, self.reach + 1 - self.before - time)
        # An empty batch is extended too: oneDNN would return it with its old number of channels.
        padded = tf.pad(inputs, [[0, tf.maximum(1 - batch, 0)], [self.before, after], [0, 0]])
        kernel = tf.cast(self.scaled_kernel(), inputs.dtype)
        sums = tf.nn.convolution(padded, kernel, padding="VALID", dilations=self.dilation)
        sums = sums[:batch] if self.padding == "valid" else sums[:batch, :time]
        sums = tf.ensure_shape(sums, self.compute_output_shape(inputs.shape))
        return self.activation(tf.nn.bias_add(sums, tf.cast(self.bias.value, inputs.dtype)))

    def scaled_kernel(self) -> tf.Tensor:
        """Float32 [width, channels, filters]."""
        if not self.weight_norm:
            return self.kernel.value
        return self.kernel.value * (self.length.value / _filter_norms(self.kernel.value))

    def windows(self, lengths: tf.Tensor) -> tf.Tensor:
        """How many count in texts of these lengths."""
        return tf.maximum(lengths - self.reach if self.padding == "valid" else lengths, 1)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        mask, reach = previous_mask, self.reach
        if mask is None or self.padding != "valid" or not reach:
            return mask
        inside = keras.ops.logical_and(mask[:, 1:-reach], mask[:, reach + 1 :])
        return keras.ops.concatenate([mask[:, :1], inside], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, time, _ = input_shape
        if time is not None and self.padding == "valid":
            time = max(time - self.reach, 1)
        return batch, time, self.filters

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "weight_norm": self.weight_norm}

    # Conv1D's own would leave `length` out of a .keras file.
    save_own_variables = keras.layers.Layer.save_own_variables
    load_own_variables = keras.layers.Layer.load_own_variables


def _filter_norms(kernel: tf.Tensor) -> tf.Tensor:
    return tf.norm(tf.reshape(kernel, [-1, kernel.shape[-1]]), axis=0)


@keras.saving.register_keras_serializable("tfgcnn")
class GatedConv1D(keras.layers.Layer):
    """`conv(x) * sigmoid(conv(x))`, the layer of Dauphin et al. 2017 (arXiv 1612.08083).

    Maps float [batch, time, channels] to [batch, windows, filters]. It reads masked positions as
    zeros, and hands on a mask of the windows that count.

    Args:
        padding: "same", "causal", or "valid" for only the windows inside a text.
        gate: "sigmoid" or "silu".
        weight_norm: learn each filter's length apart from its direction.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int,
        padding: str = "same",
        dilation_rate: int = 1,
        gate: str = "sigmoid",
        weight_norm: bool = False,
        kernel_initializer: Any = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        if gate not in GATES:
            raise ValueError(f"gate must be one of {', '.join(GATES)}, not {gate!r}.")
        self.filters, self.gate = filters, gate
        self.convolution = MaskedConv1D(
            2 * filters,
            kernel_size,
            weight_norm,
            padding=padding,
            dilation_rate=dilation_rate,
            kernel_initializer=kernel_initializer,
            dtype=self.dtype_policy,
            name=self.name,
        )

    def build(self, input_shape: Shape) -> None:
        self.convolution.build(input_shape)

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        return gated(self.convolution(inputs, mask=mask), self.gate)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return self.convolution.compute_mask(inputs, previous_mask)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *self.convolution.compute_output_shape(input_shape)[:-1], self.filters

    def get_config(self) -> dict[str, Any]:
        inner = self.convolution.get_config()
        shared = "kernel_size", "padding", "dilation_rate", "weight_norm", "kernel_initializer"
        own = {"filters": self.filters, "gate": self.gate}
        return {**super().get_config(), **own, **{name: inner[name] for name in shared}}
