"""The networks, from each token's vector to each text's features, in groups of like length."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.base.errors import UserError
from tfgcnn.engine.layers.causal import CausalStack
from tfgcnn.engine.layers.core import Convolution
from tfgcnn.engine.layers.linear import Linear
from tfgcnn.engine.layers.lstm import TwoWayLSTM
from tfgcnn.engine.layers.norm import EPSILON, LayerNorm
from tfgcnn.export.onnx.arrays import count, join, positions, take
from tfgcnn.export.onnx.graph import FLOAT, INT32, INT64, Value, in_steps, op
from tfgcnn.export.onnx.tables import weight
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.tasks.classify.models.classifier import Classifier
from tfgcnn.tasks.classify.models.gate_cnn import GatedCNN, UnpaddedGatedCNN
from tfgcnn.tasks.classify.models.lstm import BiLSTM
from tfgcnn.tasks.classify.models.text_cnn import TextCNN

_ONNX_GATES = [0, 3, 1, 2]  # Input, output, forget, cell, by their places in Keras's order.


class _Group(NamedTuple):
    """Some texts, each laid out over `time` places.

    Attributes:
        rows: float32 [1 + rows, channels]. The first is zero.
        firsts, lengths: int64 [texts, 1], each text's first row and its number of rows.
        time: int64 [].
    """

    rows: Value
    firsts: Value
    lengths: Value
    time: Value

    def windows(self, offsets: Sequence[int], size: Value | None = None) -> Value:
        """Returns float32 [texts * time, offsets * channels], zero outside the text.

        A text has `size` windows, by default one for each row and at least one. The places after
        those repeat the last, so that they change no maximum.
        """
        last = op.Max(self.lengths if size is None else size, 1) - 1
        # Broadcasting is slow along a short axis, so times and offsets share one.
        cells = op.Range(0, self.time * len(offsets), 1)
        places = op.Min(cells / len(offsets), last) + take(list(offsets), cells % len(offsets))
        inside = (places >= 0) & (places < self.lengths)
        rows = op.Reshape((self.firsts + places) * inside.cast(INT64), [-1, len(offsets)])
        return op.Flatten(op.Gather(self.rows, rows))

    def of(self, rows: Value, lengths: Value | None = None) -> "_Group":
        """Takes float32 [texts * time, channels], such as a layer makes of the `windows`."""
        firsts = op.Reshape(positions(self.firsts) * self.time + 1, [-1, 1])
        return _Group(op.Pad(rows, [1, 0, 0, 0]), firsts, lengths or self.lengths, self.time)

    def by_text(self, rows: Value) -> Value:
        """Maps [texts * time, channels] to [texts, time, channels]."""
        return op.Reshape(rows, join(count(self.firsts), op.Unsqueeze(self.time, [0]), [-1]))

    def max_over_time(self, rows: Value) -> Value:
        return op.ReduceMax(self.by_text(rows), [1], keepdims=0)


def pooled_features(
    model: Classifier, vectors: Value, tokens: Tokens, shared: Value | None
) -> Value:
    """Returns float32 [texts, features]. `shared` is bool [tokens], for pairs."""
    if type(model.network) not in _NETWORKS:
        raise UserError(f"--format=onnx cannot write --model={model.name}. Leave --format out.")
    encode, most_tokens = _NETWORKS[type(model.network)]
    rows, firsts = op.Pad(vectors, [1, 0, 0, 0]), tokens.bounds + 2
    flags = shared and op.Unsqueeze(join([False], shared).cast(FLOAT), [1])
    lengths, order = op.TopK(tokens.lengths, count(tokens.lengths), outputs=2)
    firsts, lengths = (op.Reshape(one, [-1, 1]) for one in (take(firsts, order), lengths))

    def step(start: Value) -> tuple[Value, Value]:
        longest = op.Max(op.Squeeze(op.Gather(lengths, start)), 1)
        end = start + op.Max(most_tokens / longest, 1)
        group = given = _Group(rows, firsts[start:end], lengths[start:end], longest)
        if model.encoder is not None:
            group = _causal(model.encoder, group)
        if flags is not None:
            group = _matched(model.matching, group, given._replace(rows=flags).windows([0]))
        return end, encode(model.network, group)

    return op.Gather(
        in_steps(count(order), step), op.ScatterElements(order, order, positions(order))
    )


def dense(layer: Any, rows: Value) -> Value:
    return op.Gemm(rows, weight(layer.kernel), weight(layer.bias))


def _kernel(layer: Linear) -> Value:
    kernel = weight(layer.kernel)
    if layer.length is None:
        return kernel
    return kernel * (weight(layer.length) / op.ReduceL2(kernel, [0], keepdims=0))


def _gated(rows: Value, kernel: Value, bias: Any, gate: str = "sigmoid") -> Value:
    """Two products, since splitting one would copy it."""
    half, biases = bias.shape[0] // 2, weight(bias)
    values = op.Gemm(rows, kernel[:, :half], biases[:half])
    gates = op.Gemm(rows, kernel[:, half:], biases[half:])
    return values * (gates * op.Sigmoid(gates) if gate == "silu" else op.Sigmoid(gates))


def _windows(layer: Convolution, group: _Group) -> tuple[Value, Value, Value]:
    """Returns the layer's windows, its kernel for them, and how many count in each text."""
    width = layer.kernel.shape[0]
    before = (width - 1) // 2 if layer.padded else 0
    size = group.lengths if layer.padded else group.lengths - (width - 1)
    windows = group.windows(range(-before, width - before), size)
    return windows, op.Flatten(weight(layer.kernel), axis=2), op.Max(size, 1)


def _text_cnn(network: TextCNN, group: _Group) -> Value:
    pooled = []
    for layer in network.convolutions:
        windows, kernel, _ = _windows(layer, group)
        pooled.append(op.Relu(group.max_over_time(windows @ kernel) + weight(layer.bias)))
    return op.Concat(*pooled, axis=1)


def _gated_cnn(network: GatedCNN, given: _Group) -> Value:
    pooled = []
    for layers in network.branches:
        group = given
        for layer in layers:
            windows, kernel, size = _windows(layer, group)
            rows = _gated(windows, kernel, layer.bias)
            if group is not given:
                rows += group.windows([0], size)
            group = group.of(rows, size)
        pooled.append(group.max_over_time(rows))
    return op.Concat(*pooled, axis=1)


def _lstm(network: BiLSTM, group: _Group) -> Value:
    """An empty text is read as one zero vector."""
    lengths = op.Max(group.lengths, 1)
    for layer in network.stacked:
        by_time = op.Transpose(group.by_text(group.windows([0])), perm=[1, 0, 2])
        outputs = _two_way(layer, by_time, op.Reshape(lengths, [-1]).cast(INT32))
        group = group.of(op.Flatten(op.Transpose(outputs, perm=[2, 0, 1, 3]), axis=2), lengths)
    return group.max_over_time(group.windows([0]))


def _two_way(layer: TwoWayLSTM, by_time: Value, lengths: Value) -> Value:
    """Maps [time, texts, inputs] to [time, 2, texts, units]."""
    ways, units = (layer.forward, layer.backward), layer.forward.recurrent.shape[0]
    columns = np.arange(4 * units).reshape(4, units)[_ONNX_GATES].ravel()

    def stacked(matrices: Any) -> Value:
        both = join(*(op.Unsqueeze(op.Transpose(matrix), [0]) for matrix in matrices))
        return op.Gather(both, columns, axis=1)

    biases = np.pad([way.linear.bias.numpy()[columns] for way in ways], [(0, 0), (0, 4 * units)])
    kernels = stacked(_kernel(way.linear) for way in ways)
    recurrent = stacked(weight(way.recurrent) for way in ways)
    return op.LSTM(
        by_time, kernels, recurrent, biases, lengths, direction="bidirectional", hidden_size=units
    )


def _causal(stack: CausalStack, group: _Group) -> _Group:
    """A language model's blocks."""
    rows = residual = group.windows([0])
    if stack.shortcut is not None:
        residual = op.Gemm(rows, _kernel(stack.shortcut), weight(stack.shortcut.bias))
    for number, layer in enumerate(stack.gated, 1):
        rows = _normalised(layer.norm, rows)
        for part in layer.convolutions:
            windows = group.of(rows).windows(part.offsets) if part.reach else rows
            rows = _gated(windows, _kernel(part.linear), part.linear.bias, stack.config.gate)
        if stack.ends_block(number):
            rows = residual = residual + rows
    return group.of(_normalised(stack.norm, rows))


def _normalised(norm: LayerNorm | None, rows: Value) -> Value:
    if norm is None:
        return rows
    return op.LayerNormalization(rows, weight(norm.scale), weight(norm.shift), epsilon=EPSILON)


def _matched(matching: Any, group: _Group, shared: Value) -> _Group:
    rows, marks = group.windows([0]), weight(matching.marks)
    both = rows * weight(matching.scale) + marks[1:]
    return group.of(shared * both + (1.0 - shared) * (rows + marks[:1]))


# How to write each network, and the places in a group. Convolutions are fastest on what stays in
# the processor's cache, and an LSTM on many texts at once.
_NETWORKS: dict[type, tuple[Callable[[Any, _Group], Value], int]] = {
    TextCNN: (_text_cnn, 512),
    GatedCNN: (_gated_cnn, 512),
    UnpaddedGatedCNN: (_gated_cnn, 512),
    BiLSTM: (_lstm, 2048),
}
