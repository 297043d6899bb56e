"""The networks, from each token's vector to their share of the logits."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.layers.stock import NORM_EPSILON
from tfgcnn.export.onnx.arrays import join, positions, take
from tfgcnn.export.onnx.embedding import token_vectors
from tfgcnn.export.onnx.graph import FLOAT, INT32, INT64, Value, op
from tfgcnn.export.onnx.groups import Group, after_zeros, by_length
from tfgcnn.export.onnx.tables import weight
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.export.onnx.words import Words, halves
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.quantized import Weight
from tfgcnn.tasks.classify.models.pairs import DIRECTION

_ONNX_GATES = [0, 3, 1, 2]  # Input, output, forget, cell, by their places in Keras's order.
_WIDE = 64  # From so many channels on, it pays to multiply only the distinct words.

Weights = Mapping[str, Weight]


class _Convolution(NamedTuple):
    name: str
    kernel: Weight
    bias: Weight
    padded: bool

    @property
    def offsets(self) -> range:
        width = self.kernel.shape[0]
        before = (width - 1) // 2 if self.padded else 0
        return range(-before, width - before)

    def window_counts(self, group: Group) -> Value:
        return group.lengths if self.padded else group.lengths - (self.kernel.shape[0] - 1)


# Gives a convolution's responses, in so many parts by channel, in `size` windows of each text.
Convolve = Callable[[_Convolution, Group, Value, int], list[Value]]


def network_logits(
    frozen: FrozenClassifier,
    words: Words,
    tokens: Tokens,
    numbers: Value,
    shared: Value | None,
    figures: Value | None,
) -> Value:
    """Returns float32 [batch, outputs]. Pairs bring what `overlap` gives."""
    pooled = _pooled_features(frozen, words, tokens, numbers, shared)
    if figures is not None:
        pooled = _compared(frozen.weights, pooled, figures)
    if "bottleneck.kernel" in frozen.weights:
        pooled = _dense(frozen.weights, "bottleneck", pooled)
    return _dense(frozen.weights, "output", pooled)


def _pooled_features(
    frozen: FrozenClassifier, words: Words, tokens: Tokens, numbers: Value, shared: Value | None
) -> Value:
    """Returns float32 [texts, features]."""
    weights, model = frozen.weights, frozen.network["model"]
    if model not in _NETWORKS:
        raise UserError(
            f"{arg('format')}=onnx cannot write {arg('model')}={model}.",
            f"Leave {arg('format')} out.",
        )
    encode, most_places = _NETWORKS[model]
    wide = frozen.network["embedding_dim"] >= _WIDE and model != "lstm"
    # With no sums, every word is spelled out.
    if wide and frozen.summed_ids and not frozen.encoder and "embedding.bigrams" not in weights:
        # A word that is spelled out keeps a row of its own, in case another has its hash.
        keys = op.Where(take(words.is_spelled, numbers), -1 - positions(numbers), numbers)
        keys = 2 * keys + shared.cast(INT64) if shared else keys
        _, firsts, places = op.Unique(keys, outputs=3)
        distinct = tokens.at(firsts, tokens.bounds)
        vectors = token_vectors(frozen, words, distinct, take(numbers, firsts))
        rows = after_zeros(_matched(weights, vectors, shared and take(shared, firsts)))
        places = join([0], places + 1)
        convolve = _on_distinct_words(frozen, rows, places)

        def step_on_distinct(group: Group) -> Value:
            return _with_mean(frozen, encode(frozen, group, convolve), group, places)

        return by_length(step_on_distinct, rows, tokens, most_places)

    def step(given: Group) -> Value:
        group = given
        if frozen.encoder:
            own = shared and take(join([False], shared), op.Reshape(given.sources([0]), [-1]))
            group = given.of(_matched(weights, _causal(frozen, given), own))
        return _with_mean(frozen, encode(frozen, group, _convolve), group)

    vectors = token_vectors(frozen, words, tokens, numbers)
    if not frozen.encoder:
        vectors = _matched(weights, vectors, shared)
    return by_length(step, after_zeros(vectors), tokens, most_places)


def _with_mean(
    frozen: FrozenClassifier, pooled: Value, group: Group, places: Value | None = None
) -> Value:
    """Adds a pretrained model's mean word vector. `places` has each token's among the rows."""
    if not frozen.network["pretrained"]:
        return pooled
    sources = op.Reshape(group.sources([0], group.time), [-1])
    vectors = op.Gather(group.rows, take(places, sources) if places else sources)
    sums = op.ReduceSum(group.by_text(vectors), [1], keepdims=0)
    return op.Concat(pooled, sums / op.Max(group.lengths, 1).cast(FLOAT), axis=1)


def _dense(weights: Weights, name: str, rows: Value) -> Value:
    return op.Gemm(rows, _kernel(weights, name), weight(weights[f"{name}.bias"]))


def _kernel(weights: Weights, name: str) -> Value:
    """As a matrix, with weight normalisation if the layer has that."""
    stored = weights[f"{name}.kernel"]
    kernel = op.Flatten(weight(stored), axis=2) if len(stored.shape) == 3 else weight(stored)
    if f"{name}.length" not in weights:
        return kernel
    return kernel * (weight(weights[f"{name}.length"]) / op.ReduceL2(kernel, [0], keepdims=0))


def _products(
    rows: Value, kernel: Value, bias: Weight, parts: int, adds: bool = True
) -> list[Value]:
    """One for each part of the channels, since splitting a single product would copy it."""
    size, biases = bias.shape[0] // parts, weight(bias)
    columns = (slice(part * size, (part + 1) * size) for part in range(parts))
    return [op.Gemm(rows, kernel[:, own], biases[own] if adds else None) for own in columns]


def _gated(parts: list[Value], gate: str = "sigmoid") -> Value:
    values, gates = parts
    return values * (gates * op.Sigmoid(gates) if gate == "silu" else op.Sigmoid(gates))


def _branches(frozen: FrozenClassifier) -> list[list[_Convolution]]:
    """For each width, its layers."""
    flags, weights = frozen.network, frozen.weights

    def layer(name: str) -> _Convolution:
        kernel, bias = weights[f"{name}.kernel"], weights[f"{name}.bias"]
        return _Convolution(name, kernel, bias, padded=flags["model"] == "gate_cnn")

    depths = range(1 if flags["model"] == "text_cnn" else flags["num_layers"])
    branches = range(len(flags["filter_sizes"]))
    return [[layer(f"branch{branch}.layer{depth}") for depth in depths] for branch in branches]


def _convolve(layer: _Convolution, group: Group, size: Value, parts: int) -> list[Value]:
    kernel = op.Flatten(weight(layer.kernel), axis=2)
    return _products(group.windows(layer.offsets, size), kernel, layer.bias, parts)


def _on_distinct_words(frozen: FrozenClassifier, rows: Value, places: Value) -> Convolve:
    """For the first layers: multiplies each tap with each distinct word once, for all groups."""
    parts, taps = 1 if frozen.network["model"] == "text_cnn" else 2, {}
    for layer, *_ in _branches(frozen):
        # Every window has one row of the first tap, and so gets the bias once.
        taps[layer.name] = [
            _products(rows, op.Gather(weight(layer.kernel), tap), layer.bias, parts, tap == 0)
            for tap in range(layer.kernel.shape[0])
        ]

    def convolve(layer: _Convolution, group: Group, size: Value, parts: int) -> list[Value]:
        under = [take(places, op.Reshape(group.sources([x], size), [-1])) for x in layer.offsets]
        return [
            op.Sum(*map(op.Gather, part, under)) for part in zip(*taps[layer.name], strict=True)
        ]

    return convolve


def _text_cnn(frozen: FrozenClassifier, group: Group, convolve: Convolve) -> Value:
    pooled = []
    for [layer] in _branches(frozen):
        [responses] = convolve(layer, group, layer.window_counts(group), 1)
        pooled.append(op.Relu(group.max_over_time(responses)))
    return op.Concat(*pooled, axis=1)


def _gated_cnn(frozen: FrozenClassifier, given: Group, convolve: Convolve) -> Value:
    pooled = []
    for first, *residual in _branches(frozen):
        size = first.window_counts(given)
        rows = _gated(convolve(first, given, size, 2))
        for layer in residual:
            group = given.of(rows, op.Max(size, 1))
            size = layer.window_counts(group)
            rows = group.windows([0], size) + _gated(_convolve(layer, group, size, 2))
        pooled.append(given.max_over_time(rows))
    return op.Concat(*pooled, axis=1)


def _lstm(frozen: FrozenClassifier, group: Group, _: Convolve) -> Value:
    """An empty text is read as one zero vector."""
    lengths = op.Max(group.lengths, 1)
    for depth in range(frozen.network["num_layers"]):
        by_time = op.Transpose(group.by_text(group.windows([0])), perm=[1, 0, 2])
        ways = [f"branch0.layer{depth}_{way}" for way in ("forward", "backward")]
        outputs = _two_way(frozen, ways, by_time, op.Reshape(lengths, [-1]).cast(INT32))
        group = group.of(op.Flatten(op.Transpose(outputs, perm=[2, 0, 1, 3]), axis=2), lengths)
    return group.max_over_time(group.windows([0]))


def _two_way(
    frozen: FrozenClassifier, ways: Sequence[str], by_time: Value, lengths: Value
) -> Value:
    """Maps [time, texts, inputs] to [time, 2, texts, units]."""
    units = frozen.network["num_filters"]
    columns = np.arange(4 * units).reshape(4, units)[_ONNX_GATES].ravel()

    def stacked(part: str) -> Value:
        matrices = (op.Transpose(weight(frozen.weights[way + part])) for way in ways)
        return op.Gather(join(*(op.Unsqueeze(one, [0]) for one in matrices)), columns, axis=1)

    biases = [frozen.floats(f"{way}_input.bias")[columns] for way in ways]
    given = (
        stacked("_input.kernel"),
        stacked(".recurrent"),
        np.pad(biases, [(0, 0), (0, 4 * units)]),
    )
    return op.LSTM(by_time, *given, lengths, direction="bidirectional", hidden_size=units)


def _causal(frozen: FrozenClassifier, group: Group) -> Value:
    """A language model's blocks. Returns float32 [texts * time, channels]."""
    assert frozen.encoder
    weights, flags = frozen.weights, frozen.encoder
    rows = residual = group.windows([0])
    if "shortcut.kernel" in weights:
        residual = _dense(weights, "shortcut", rows)
    for number in range(flags["num_layers"]):
        name = f"layer{number}"
        width, dilation = (flags[x][number % len(flags[x])] for x in ("filter_sizes", "dilations"))
        rows = _normalised(weights, f"{name}_norm", rows)
        for part in (f"{name}_narrow", name, f"{name}_widen") if flags["bottleneck"] else (name,):
            if part == name and width > 1:
                rows = group.of(rows).windows(range((1 - width) * dilation, 1, dilation))
            products = _products(rows, _kernel(weights, part), weights[f"{part}.bias"], 2)
            rows = _gated(products, flags["gate"])
        if (number + 1) % flags["residual_every"] == 0 or number + 1 == flags["num_layers"]:
            rows = residual = residual + rows
    return _normalised(weights, "last_norm", rows)


def _normalised(weights: Weights, name: str, rows: Value) -> Value:
    if f"{name}.scale" not in weights:
        return rows
    scale, shift = weight(weights[f"{name}.scale"]), weight(weights[f"{name}.shift"])
    return op.LayerNormalization(rows, scale, shift, epsilon=NORM_EPSILON)


def _matched(weights: Weights, rows: Value, shared: Value | None) -> Value:
    if shared is None:
        return rows
    marks, scale = weight(weights["matching.marks"]), weight(weights["matching.scale"])
    both = op.Unsqueeze(shared.cast(FLOAT), [1])
    return both * (rows * scale + marks[1:]) + (1.0 - both) * (rows + marks[:1])


def _compared(weights: Weights, pooled: Value, figures: Value) -> Value:
    first, second = halves(pooled)
    gap = first - second
    joined = op.Concat(first + second, DIRECTION * gap, op.Abs(gap), first * second, axis=1)
    sums = _dense(weights, "comparison_encoded", joined)
    sums += _dense(weights, "comparison_overlap", figures)
    # GELU in its tanh form, which this version of ONNX has no operator for.
    curve = op.Tanh(math.sqrt(2 / math.pi) * (sums + 0.044715 * sums * sums * sums))
    return 0.5 * sums * (1.0 + curve)


# How to write each --model, and the places in a group. Convolutions are fastest on what stays in
# the processor's cache, and an LSTM on many texts at once.
_NETWORKS: dict[str, tuple[Callable[[FrozenClassifier, Group, Convolve], Value], int]] = {
    "text_cnn": (_text_cnn, 512),
    "gate_cnn": (_gated_cnn, 512),
    "gate_cnn_nopadding": (_gated_cnn, 512),
    "lstm": (_lstm, 2048),
}
