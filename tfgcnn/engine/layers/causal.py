"""Causal gated convolutions in residual blocks (Dauphin et al. 2017, arXiv 1612.08083)."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.dropout import DropoutKey, window_dropout
from tfgcnn.engine.layers.gates import gated
from tfgcnn.engine.layers.im2col import causal_taps
from tfgcnn.engine.layers.linear import Linear
from tfgcnn.engine.layers.norm import LayerNorm
from tfgcnn.settings.model_flags import ModelConfig

State = Mapping[str, tf.Tensor]
# Given a depth, from 0 for the token vectors, changes the float32 [batch, time, channels] there.
AttentionHook = Callable[[int, tf.Tensor], tf.Tensor]
ENCODER = "encoder_"  # Starts the names of a translator's encoder's layers.


class GatedConvolution(Layer):
    """Each position sees itself and `width - 1` earlier ones, `dilation` apart."""

    def __init__(
        self,
        name: str,
        seed: int,
        shape: tuple[int, int, int],
        dilation: int,
        config: ModelConfig,
        centred: bool = False,
    ) -> None:
        """`shape` is width, inputs, outputs. A `centred` one sees ahead too, so takes no state."""
        super().__init__(name, seed)
        self._width, self.inputs, outputs = shape
        self._dilation, self._ahead = dilation, self._width // 2 if centred else 0
        self.reach = (self._width - 1) * dilation
        self._gate = config.gate
        # After a layer norm, a full-sized start would drown out the token vectors.
        gain = 0.3 if config.normalisation == "layer" and not config.bottleneck else 1.0
        weight_norm = config.normalisation == "weight"
        self.linear = Linear(name, seed, self._width * self.inputs, 2 * outputs, weight_norm, gain)

    @property
    def offsets(self) -> list[int]:
        """Of the positions that it sees, from its own."""
        return [
            (tap - self._width + 1 + self._ahead) * self._dilation for tap in range(self._width)
        ]

    def convolve(self, features: tf.Tensor) -> tf.Tensor:
        """The layer as published: maps float32 [batch, time, inputs] to [batch, time, outputs]."""
        ahead = self._ahead * self._dilation
        padded = tf.pad(features, [[0, 0], [self.reach - ahead, ahead], [0, 0]])
        kernel = tf.reshape(self.linear.scaled_kernel(), [self._width, self.inputs, -1])
        responses = tf.nn.convolution(padded, kernel, padding="VALID", dilations=self._dilation)
        return gated(responses + self.linear.bias.value, self._gate)

    def call(self, features: tf.Tensor, lines: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        """The same through `im2col.py`, which can also stop at a line's start, and keep a state.

        Args:
            features: float [batch, time, inputs].
            lines: int32 [batch, time], how many lines have begun in the window up to each position.
                No tap reads another line.
            state: may hold the `reach` inputs before the window. Otherwise they are zero.

        Returns:
            float32 [batch, time, outputs], and this layer's part of the next state, if it had one.
        """
        kept = {}
        if self.name in state:
            features = tf.concat([state[self.name], features], axis=1)
            lines = tf.pad(lines, [[0, 0], [self.reach, 0]])
            still_seen = tf.cast(tf.equal(lines[:, -self.reach :], lines[:, -1:]), tf.float32)
            last = features[:, -self.reach :] * tf.expand_dims(still_seen, -1)
            kept[self.name] = tf.ensure_shape(last, [None, self.reach, self.inputs])
        if self.reach:
            features = causal_taps(features, lines, self._width, self._dilation, self._ahead)
        if kept:
            features = features[:, self.reach :]
        # A CPU has no 16-bit instructions but those for products.
        return gated(tf.cast(self.linear(features), tf.float32), self._gate), kept


class GatedLayer(Layer):
    """One wide convolution, alone or between the two narrow ends of a bottleneck."""

    def __init__(
        self, number: int, seed: int, inputs: int, config: ModelConfig, encodes: bool
    ) -> None:
        name = f"{ENCODER * encodes}layer{number}"
        super().__init__(name, seed)
        width = config.filter_sizes[number % len(config.filter_sizes)]
        dilation = config.dilations[number % len(config.dilations)]
        shapes = {name: (width, inputs, config.num_filters)}
        if narrow := config.bottleneck:
            shapes = {
                f"{name}_narrow": (1, inputs, narrow),
                name: (width, narrow, narrow),
                f"{name}_widen": (1, narrow, config.num_filters),
            }
        self.norm = LayerNorm(f"{name}_norm", inputs) if config.normalisation == "layer" else None
        self.convolutions = [
            GatedConvolution(part, seed, shape, dilation, config, encodes)
            for part, shape in shapes.items()
        ]


class CausalStack(Layer):
    """The body of a `gate_cnn` language model or translator, which a classifier may inherit.

    Attributes:
        reach: how many earlier positions can change a position's output.
        state_shapes: of the arrays that go on from one window to the next, for one row.
    """

    def __init__(self, config: ModelConfig, seed: int, encodes: bool = False) -> None:
        """If it `encodes` for a translator, its windows are centred, and so not causal."""
        prefix = ENCODER * encodes
        super().__init__(f"{prefix}causal", seed)
        self.config, self._prefix = config, prefix
        inputs, channels = config.embedding_dim, config.num_filters
        self.gated = [
            GatedLayer(number, seed, channels if number else inputs, config, encodes)
            for number in range(config.num_layers)
        ]
        weight_norm = config.normalisation == "weight"
        self.shortcut = self.norm = None
        if inputs != channels:
            self.shortcut = Linear(f"{prefix}shortcut", seed, inputs, channels, weight_norm)
        if config.normalisation == "layer":
            self.norm = LayerNorm(f"{prefix}last_norm", channels)
        wide = [part for layer in self.gated for part in layer.convolutions if part.reach]
        self.reach: int | None = sum(part.reach for part in wide)
        self.state_shapes = {part.name: (part.reach, part.inputs) for part in wide}

    def ends_block(self, number: int) -> bool:
        """Whether the residual is added after that layer, counted from 1."""
        return number % self.config.residual_every == 0 or number == len(self.gated)

    def call(
        self,
        features: tf.Tensor,
        line_starts: tf.Tensor | None,
        state: State,
        dropout_key: DropoutKey | None,
        dtype: str,
        attention_hook: AttentionHook | None = None,
    ) -> tuple[tf.Tensor, State]:
        """See `LanguageModel.call`. Only products use `dtype`: sums along the stack are float32."""
        if line_starts is None:
            line_starts = tf.zeros(tf.shape(features)[:2], tf.bool)
        lines = tf.cumsum(tf.cast(line_starts, tf.int32), axis=1)
        kept: dict[str, tf.Tensor] = {}
        residual = features
        if self.shortcut is not None:
            residual = tf.cast(self.shortcut(tf.cast(features, dtype)), tf.float32)
        for number, layer in enumerate(self.gated, 1):
            if layer.norm is not None:
                features = layer.norm(features)
            for convolution in layer.convolutions:
                features, part = convolution(tf.cast(features, dtype), lines=lines, state=state)
                kept.update(part)
            features = window_dropout(features, self.config.dropout, dropout_key, layer.name)
            if self.ends_block(number):
                features = residual + features
                features = residual = (
                    attention_hook(number, features) if attention_hook else features
                )
        if self.norm is not None:
            features = self.norm(features)
        return window_dropout(
            features, self.config.dropout, dropout_key, f"{self._prefix}last"
        ), kept
