"""How the trainer runs a model's layers: on the same weights, but faster, and able to do more.

Tests hold each shortcut to the layer's own `call`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import keras
import tensorflow as tf

from tfgcnn.engine.layers.convolution import GatedConv1D, MaskedConv1D, gated
from tfgcnn.engine.layers.core import affine
from tfgcnn.engine.layers.dropout import DropoutKey, window_dropout
from tfgcnn.engine.layers.im2col import causal_taps
from tfgcnn.engine.layers.lstm_loop import read_window
from tfgcnn.engine.layers.stock import DROPOUT
from tfgcnn.engine.layers.weights import sublayers

State = Mapping[str, tf.Tensor]
# By the name of a layer, what else to do to its output.
Hooks = Mapping[str, Callable[[tf.Tensor], tf.Tensor]]


class Shortcuts:
    """Runs layers over one window, each from float32 [batch, time, channels] to the same.

    Attributes:
        next_state: what the layers so far must remember of this window.
    """

    def __init__(
        self,
        dropout_key: DropoutKey | None,
        training_dtype: str,
        line_starts: tf.Tensor | None = None,
        state: State | None = None,
        hooks: Hooks | None = None,
    ) -> None:
        """
        Args:
            dropout_key: given in training only. Without it there is no dropout, and all is float32.
            training_dtype: of the products. A CPU has no other 16-bit instructions.
            line_starts: bool [batch, time]. No layer reads across one.
            state: the `next_state` of the window before, or zeros of the `state_shapes`. An LSTM
                needs it. A convolution that has none reads zeros before the window.
        """
        self.training = dropout_key is not None
        self.dtype = training_dtype if self.training else "float32"
        self._dropout_key, self._line_starts = dropout_key, line_starts
        self._state, self._hooks = state or {}, hooks or {}
        self.next_state: dict[str, tf.Tensor] = {}

    def __call__(self, layer: keras.Layer, features: tf.Tensor) -> tf.Tensor:
        match layer:
            case keras.layers.Dropout():
                site, whole_tokens = layer.name.removesuffix(DROPOUT), bool(layer.noise_shape)
                features = window_dropout(
                    features, layer.rate, self._dropout_key, site, whole_tokens
                )
            case keras.layers.LayerNormalization():
                features = _normalised(layer, features)
            case keras.layers.Dense():
                features = tf.cast(projected(layer, tf.cast(features, self.dtype)), tf.float32)
            case keras.layers.LSTM():
                features = self._recur(layer, features)
            case MaskedConv1D():
                features = self._convolve(layer, features)
            case GatedConv1D():
                features = gated(self._convolve(layer.convolution, features), layer.gate)
            case _:  # A block of such layers.
                features = layer(features, run=self)
        hook = self._hooks.get(layer.name)
        return hook(features) if hook else features

    def _recur(self, layer: keras.layers.LSTM, features: tf.Tensor) -> tf.Tensor:
        goes_on = None
        if self._line_starts is not None:
            goes_on = tf.expand_dims(tf.cast(tf.transpose(~self._line_starts), tf.float32), -1)
        by_time = tf.cast(tf.transpose(features, [1, 0, 2]), self.dtype)
        by_time, self.next_state[layer.name] = read_window(
            layer, by_time, goes_on, self._state[layer.name], self.training
        )
        return tf.transpose(by_time, [1, 0, 2])

    def _convolve(self, layer: MaskedConv1D, features: tf.Tensor) -> tf.Tensor:
        """As one product, through `im2col.py`."""
        features = tf.cast(features, self.dtype)
        if layer.reach:
            features = self._taps(layer, features)
        kernel = tf.reshape(layer.scaled_kernel(), [-1, layer.filters])
        return tf.cast(affine(features, kernel, layer.bias.value), tf.float32)

    def _taps(self, layer: MaskedConv1D, features: tf.Tensor) -> tf.Tensor:
        if self._line_starts is None:
            lines = tf.zeros(tf.shape(features)[:2], tf.int32)
        else:
            lines = tf.cumsum(tf.cast(self._line_starts, tf.int32), axis=1)
        if layer.name not in self._state:
            ahead = layer.width // 2 if layer.padding == "same" else 0
            return causal_taps(features, lines, layer.width, layer.dilation, ahead)
        reach, channels = layer.reach, features.shape[-1]
        features = tf.concat([self._state[layer.name], features], axis=1)
        lines = tf.pad(lines, [[0, 0], [reach, 0]])
        on_last_line = tf.cast(tf.equal(lines[:, -reach:], lines[:, -1:]), tf.float32)
        last = features[:, -reach:] * tf.expand_dims(on_last_line, -1)
        self.next_state[layer.name] = tf.ensure_shape(last, [None, reach, channels])
        return causal_taps(features, lines, layer.width, layer.dilation, skip=reach)


def state_shapes(layers: Iterable[keras.Layer]) -> Iterator[tuple[str, tuple[int, int]]]:
    """The name and, for one row, the shape of each array that goes on to the next window."""
    for layer in layers:
        if isinstance(layer, keras.layers.LSTM):
            yield layer.name, (2, layer.units)
        elif isinstance(layer, MaskedConv1D) and layer.reach:
            yield layer.name, (layer.reach, layer.kernel.shape[1])
        else:
            yield from state_shapes(sublayers(layer).values())


def projected(layer: keras.layers.Dense, features: tf.Tensor) -> tf.Tensor:
    """The layer's output for float [batch, time, inputs], in the dtype of that."""
    return affine(features, layer.kernel.value, layer.bias.value)


def _normalised(layer: keras.layers.LayerNormalization, features: tf.Tensor) -> tf.Tensor:
    """With fewer passes over the features than Keras takes."""
    centred = features - tf.reduce_mean(features, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    standardised = centred * tf.math.rsqrt(variance + layer.epsilon)
    return tf.nn.bias_add(standardised * layer.gamma.value, layer.beta.value)
