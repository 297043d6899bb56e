"""The networks, from each token's vector to each text's features."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.layers.causal import CausalStack
from tfgcnn.engine.layers.core import Convolution
from tfgcnn.engine.layers.linear import Linear
from tfgcnn.engine.layers.lstm import TwoWayLSTM
from tfgcnn.engine.layers.norm import EPSILON, LayerNorm
from tfgcnn.export.onnx.arrays import join, positions, take
from tfgcnn.export.onnx.embedding import token_vectors
from tfgcnn.export.onnx.graph import FLOAT, INT32, INT64, Value, op
from tfgcnn.export.onnx.groups import Group, after_zeros, by_length
from tfgcnn.export.onnx.tables import weight
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.export.onnx.words import Words
from tfgcnn.tasks.classify.models.gate_cnn import GatedCNN, UnpaddedGatedCNN
from tfgcnn.tasks.classify.models.lstm import BiLSTM
from tfgcnn.tasks.classify.models.text_cnn import TextCNN
from tfgcnn.tasks.classify.task import ClassifierTask

_ONNX_GATES = [0, 3, 1, 2]  # Input, output, forget, cell, by their places in Keras's order.
_WIDE = 64  # From so many channels on, it pays to multiply only the distinct words.


# Gives a convolution's responses, in so many parts by channel, in `size` windows of each text.
Convolve = Callable[[Convolution, Group, Value, int], list[Value]]


def pooled_features(
    task: ClassifierTask, words: Words, tokens: Tokens, numbers: Value, shared: Value | None
) -> Value:
    """Returns float32 [texts, features]. `shared` is bool [tokens], for pairs."""
    model = task.model
    if type(model.network) not in _NETWORKS:
        raise UserError(
            f"{arg('format')}=onnx cannot write {arg('model')}={model.name}.",
            f"Leave {arg('format')} out.",
        )
    encode, most_places = _NETWORKS[type(model.network)]
    wide = task.config.model.embedding_dim >= _WIDE and not isinstance(model.network, BiLSTM)
    has_sums = task.features.known_squares is not None  # Or every word is spelled out.
    if wide and has_sums and model.encoder is None and model.embedding.bigrams is None:
        # A word that is spelled out keeps a row of its own, in case another has its hash.
        keys = op.Where(take(words.is_spelled, numbers), -1 - positions(numbers), numbers)
        keys = 2 * keys + shared.cast(INT64) if shared else keys
        _, firsts, places = op.Unique(keys, outputs=3)
        distinct = tokens.at(firsts, tokens.bounds)
        vectors = token_vectors(task, words, distinct, take(numbers, firsts))
        rows = after_zeros(_matched(model.matching, vectors, shared and take(shared, firsts)))
        convolve = _on_distinct_words(model.network, rows, join([0], places + 1))
        return by_length(
            lambda own: encode(model.network, own, convolve), rows, tokens, most_places
        )

    def step(given: Group) -> Value:
        group = given
        if model.encoder is not None:
            own = shared and take(join([False], shared), op.Reshape(given.sources([0]), [-1]))
            group = given.of(_matched(model.matching, _causal(model.encoder, given), own))
        return encode(model.network, group, _convolve)

    vectors = token_vectors(task, words, tokens, numbers)
    if model.encoder is None:
        vectors = _matched(model.matching, vectors, shared)
    return by_length(step, after_zeros(vectors), tokens, most_places)


def dense(layer: Any, rows: Value) -> Value:
    return op.Gemm(rows, weight(layer.kernel), weight(layer.bias))


def _kernel(layer: Linear) -> Value:
    kernel = weight(layer.kernel)
    if layer.length is None:
        return kernel
    return kernel * (weight(layer.length) / op.ReduceL2(kernel, [0], keepdims=0))


def _products(rows: Value, kernel: Value, bias: Any, parts: int, adds: bool = True) -> list[Value]:
    """One for each part of the channels, since splitting a single product would copy it."""
    size, biases = bias.shape[0] // parts, weight(bias)
    columns = (slice(part * size, (part + 1) * size) for part in range(parts))
    return [op.Gemm(rows, kernel[:, own], biases[own] if adds else None) for own in columns]


def _gated(parts: list[Value], gate: str = "sigmoid") -> Value:
    values, gates = parts
    return values * (gates * op.Sigmoid(gates) if gate == "silu" else op.Sigmoid(gates))


def _offsets(layer: Convolution) -> range:
    width = layer.kernel.shape[0]
    before = (width - 1) // 2 if layer.padded else 0
    return range(-before, width - before)


def _window_counts(layer: Convolution, group: Group) -> Value:
    return group.lengths if layer.padded else group.lengths - (layer.kernel.shape[0] - 1)


def _convolve(layer: Convolution, group: Group, size: Value, parts: int) -> list[Value]:
    kernel = op.Flatten(weight(layer.kernel), axis=2)
    return _products(group.windows(_offsets(layer), size), kernel, layer.bias, parts)


def _on_distinct_words(network: Any, rows: Value, places: Value) -> Convolve:
    """For the first layers: multiplies each tap with each distinct word once, for all groups."""
    gated = isinstance(network, GatedCNN)
    taps = {}
    for layer in [layers[0] for layers in network.branches] if gated else network.convolutions:
        # Every window has one row of the first tap, and so gets the bias once.
        taps[layer.name] = [
            _products(rows, op.Gather(weight(layer.kernel), tap), layer.bias, 1 + gated, tap == 0)
            for tap in range(layer.kernel.shape[0])
        ]

    def convolve(layer: Convolution, group: Group, size: Value, parts: int) -> list[Value]:
        under = [take(places, op.Reshape(group.sources([x], size), [-1])) for x in _offsets(layer)]
        return [
            op.Sum(*map(op.Gather, part, under)) for part in zip(*taps[layer.name], strict=True)
        ]

    return convolve


def _text_cnn(network: TextCNN, group: Group, convolve: Convolve) -> Value:
    pooled = []
    for layer in network.convolutions:
        [responses] = convolve(layer, group, _window_counts(layer, group), 1)
        pooled.append(op.Relu(group.max_over_time(responses)))
    return op.Concat(*pooled, axis=1)


def _gated_cnn(network: GatedCNN, given: Group, convolve: Convolve) -> Value:
    pooled = []
    for first, *residual in network.branches:
        size = _window_counts(first, given)
        rows = _gated(convolve(first, given, size, 2))
        for layer in residual:
            group = given.of(rows, op.Max(size, 1))
            size = _window_counts(layer, group)
            rows = group.windows([0], size) + _gated(_convolve(layer, group, size, 2))
        pooled.append(given.max_over_time(rows))
    return op.Concat(*pooled, axis=1)


def _lstm(network: BiLSTM, group: Group, _: Convolve) -> Value:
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


def _causal(stack: CausalStack, group: Group) -> Value:
    """A language model's blocks. Returns float32 [texts * time, channels]."""
    rows = residual = group.windows([0])
    if stack.shortcut is not None:
        residual = op.Gemm(rows, _kernel(stack.shortcut), weight(stack.shortcut.bias))
    for number, layer in enumerate(stack.gated, 1):
        rows = _normalised(layer.norm, rows)
        for part in layer.convolutions:
            windows = group.of(rows).windows(part.offsets) if part.reach else rows
            rows = _gated(
                _products(windows, _kernel(part.linear), part.linear.bias, 2), stack.config.gate
            )
        if stack.ends_block(number):
            rows = residual = residual + rows
    return _normalised(stack.norm, rows)


def _normalised(norm: LayerNorm | None, rows: Value) -> Value:
    if norm is None:
        return rows
    return op.LayerNormalization(rows, weight(norm.scale), weight(norm.shift), epsilon=EPSILON)


def _matched(matching: Any, rows: Value, shared: Value | None) -> Value:
    if shared is None:
        return rows
    marks, both = weight(matching.marks), op.Unsqueeze(shared.cast(FLOAT), [1])
    return both * (rows * weight(matching.scale) + marks[1:]) + (1.0 - both) * (rows + marks[:1])


# How to write each network, and the places in a group. Convolutions are fastest on what stays in
# the processor's cache, and an LSTM on many texts at once.
_NETWORKS: dict[type, tuple[Callable[[Any, Group, Convolve], Value], int]] = {
    TextCNN: (_text_cnn, 512),
    GatedCNN: (_gated_cnn, 512),
    UnpaddedGatedCNN: (_gated_cnn, 512),
    BiLSTM: (_lstm, 2048),
}
