"""The whole graph: its inputs, the two paths, any cascade, and the answers."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from onnx import ModelProto

from tfgcnn.engine.text.vocabulary import UNKNOWN_ID
from tfgcnn.export.onnx.arrays import count, diff, full, join, ranges, take, where
from tfgcnn.export.onnx.graph import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT64,
    UINT8,
    Spec,
    Value,
    cond,
    op,
    traced,
)
from tfgcnn.export.onnx.linear_path import LinearPath
from tfgcnn.export.onnx.network import network_logits
from tfgcnn.export.onnx.tokenizer import Tokens, tokenize
from tfgcnn.export.onnx.words import Words, halves, overlap
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.targets import Number, OneLabel, SeveralLabels, Target, target_class
from tfgcnn.tasks.classify.cascade import Cascade

_NETWORK, _LINEAR = 0, 1  # The columns of `length_factors`.


def classifier_graph(frozen: FrozenClassifier, cascade: Cascade | None = None) -> ModelProto:
    """A quantized one stores no derived tables."""
    metadata, target = frozen.metadata, target_class(frozen.metadata.target)
    inputs: dict[str, Spec] = {}
    for name in metadata.inputs:
        inputs |= {name: (UINT8, [f"{name}_bytes"]), f"{name}_lengths": (INT64, ["batch"])}
    values: Spec = (FLOAT, ["batch", frozen.outputs]) if target.has_labels else (DOUBLE, ["batch"])
    outputs: dict[str, Spec] = {target.output: values, "truncated": (BOOL, ["batch"])}

    def answer(*given: Value) -> Sequence[Value]:
        text, lengths = (join(*given[0::2]), join(*given[1::2])) if metadata.pairs else given
        tokens, cut = tokenize(text, lengths, metadata.tokens, metadata.max_length, frozen.unicode)
        logits = _Paths(frozen, tokens).logits(cascade)
        return _VALUES[target](frozen, logits), op.Or(*halves(cut)) if metadata.pairs else cut

    return traced(answer, inputs, outputs, small=frozen.is_quantized)


class _Paths:
    def __init__(self, frozen: FrozenClassifier, tokens: Tokens) -> None:
        self._frozen, self._tokens, self._words = frozen, tokens, Words(frozen)
        self._numbers = self._words.numbers(tokens)
        self._shared = self._figures = None
        if frozen.metadata.pairs:
            least = 0 if self._words.lexicon.reads_spellings else UNKNOWN_ID
            known = take(self._words.ids, self._numbers) > least
            self._shared, self._figures = overlap(tokens, known)

    def logits(self, cascade: Cascade | None) -> Value:
        if not self._frozen.has_linear_path:
            return self._every_network()
        path = LinearPath(self._frozen, self._words)
        linear = path.logits(self._tokens, self._numbers, self._figures)
        linear = self._for_length(linear, self._tokens, _LINEAR)
        if cascade is None:
            return linear + self._every_network()
        best, _ = op.TopK(linear, [2], outputs=2)
        leads = op.Sub(*op.Split(best, axis=1, num_outputs=2, outputs=2))

        def alone() -> list[Value]:
            return [linear * cascade.sure_scale]

        def with_network() -> list[Value]:
            unsure = where(op.Reshape(leads, [-1]) < cascade.margin)
            both = (op.Gather(linear, unsure) + self._some_network(unsure)) * cascade.unsure_scale
            return [op.ScatterND(*alone(), op.Unsqueeze(unsure, [1]), both)]

        is_any_unsure = op.ReduceMin(join(leads, [[math.inf]])) < cascade.margin
        return cond(is_any_unsure, with_network, alone)[0]

    def _every_network(self) -> Value:
        none = [0, self._frozen.outputs]
        return cond(
            count(self._numbers) > 0,
            lambda: [self._network(self._tokens, self._numbers, self._shared, self._figures)],
            lambda: [full(none, np.float32(0))],
        )[0]

    def _some_network(self, rows: Value) -> Value:
        bounds, texts = self._tokens.bounds, rows
        if self._figures is not None:
            texts = join(rows, rows + count(self._figures))
        places, theirs = ranges(take(bounds, texts), take(diff(bounds), texts))
        return self._network(
            self._tokens.at(places, theirs),
            take(self._numbers, places),
            self._shared and take(self._shared, places),
            self._figures and op.Gather(self._figures, rows),
        )

    def _network(
        self, tokens: Tokens, numbers: Value, shared: Value | None, figures: Value | None
    ) -> Value:
        logits = network_logits(self._frozen, self._words, tokens, numbers, shared, figures)
        return self._for_length(logits, tokens, _NETWORK)

    def _for_length(self, logits: Value, tokens: Tokens, path: int) -> Value:
        if "length_factors" not in self._frozen.weights:
            return logits
        factors = self._frozen.floats("length_factors")[:, [path]]
        return logits * op.Gather(factors, op.Min(tokens.lengths, len(factors) - 1))


def _number(frozen: FrozenClassifier, logits: Value) -> Value:
    mean, spread, least, greatest = frozen.floats("scale.values")
    values = mean + spread * op.Reshape(logits, [-1]).cast(DOUBLE)
    return op.Clip(values, least, greatest)


_VALUES: dict[type[Target], Callable[[FrozenClassifier, Value], Value]] = {
    OneLabel: lambda _, logits: op.Softmax(logits),
    # onnxruntime's Sigmoid rounds a small probability to zero.
    SeveralLabels: lambda _, logits: 1.0 / (1.0 + op.Exp(op.Neg(logits))),
    Number: _number,
}
