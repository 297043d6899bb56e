"""The whole graph: its inputs, the two paths, any cascade, and the answers."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto

from tfgcnn.data.columns.profile import PAIR_NAME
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
from tfgcnn.export.onnx.network import dense, pooled_features
from tfgcnn.export.onnx.tokenizer import Tokens, tokenize
from tfgcnn.export.onnx.words import Words, halves, overlap
from tfgcnn.tasks.classify.cascade import Cascade
from tfgcnn.tasks.classify.models.classifier import NETWORK
from tfgcnn.tasks.classify.models.pairs import DIRECTION, Comparison
from tfgcnn.tasks.classify.task import ClassifierTask


def classifier_graph(
    task: ClassifierTask, cascade: Cascade | None = None, small: bool = False
) -> ModelProto:
    """Takes a task after `make_compact`. A `small` file has short keys and no derived tables."""
    inputs: dict[str, Spec] = {}
    for name in ("text", PAIR_NAME) if task.config.pairs else ("text",):
        inputs |= {name: (UINT8, [f"{name}_bytes"]), f"{name}_lengths": (INT64, ["batch"])}
    outputs: dict[str, Spec] = {"value": (DOUBLE, ["batch"])}
    if task.labels:
        outputs = {"probabilities": (FLOAT, ["batch", len(task.labels)])}

    def answer(*given: Value) -> Sequence[Value]:
        text, lengths = (join(*given[0::2]), join(*given[1::2])) if task.config.pairs else given
        tokens, cut = tokenize(text, lengths, task.config.text)
        logits = _Paths(task, tokens).logits(cascade)
        return _answers(task, logits), op.Or(*halves(cut)) if task.config.pairs else cut

    return traced(answer, inputs, {**outputs, "truncated": (BOOL, ["batch"])}, small)


class _Paths:
    def __init__(self, task: ClassifierTask, tokens: Tokens) -> None:
        self._task, self._tokens = task, tokens
        squares = task.features.known_squares
        self._words = Words(task.lexicon, 0 if squares is None else len(squares))
        self._numbers = self._words.numbers(tokens)
        self._shared = self._figures = None
        if task.config.pairs:
            least = 0 if task.lexicon.reads_spellings else UNKNOWN_ID
            known = take(self._words.ids, self._numbers) > least
            self._shared, self._figures = overlap(tokens, known)

    def logits(self, cascade: Cascade | None) -> Value:
        task = self._task
        if task.model.linear is None:
            return self._every_network()
        linear = LinearPath(task, self._words).logits(self._tokens, self._numbers, self._figures)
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

        return cond(op.ReduceMin(join(leads, [[math.inf]])) < cascade.margin, with_network, alone)[
            0
        ]

    def _every_network(self) -> Value:
        none = [0, self._task.model.head.bias.shape[0]]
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
        model = self._task.model
        pooled = pooled_features(self._task, self._words, tokens, numbers, shared)
        if model.comparison is not None and figures is not None:
            pooled = _compared(model.comparison, pooled, figures)
        if model.bottleneck is not None:
            pooled = dense(model.bottleneck, pooled)
        return dense(model.head, pooled) * model.path_weights.as_dict()[NETWORK]


def _compared(layer: Comparison, pooled: Value, figures: Value) -> Value:
    first, second = halves(pooled)
    gap = first - second
    joined = op.Concat(first + second, DIRECTION * gap, op.Abs(gap), first * second, axis=1)
    sums = dense(layer.encoded, joined) + dense(layer.overlap, figures)
    # GELU in its tanh form, which this version of ONNX has no operator for.
    curve = op.Tanh(math.sqrt(2 / math.pi) * (sums + 0.044715 * sums * sums * sums))
    return 0.5 * sums * (1.0 + curve)


def _answers(task: ClassifierTask, logits: Value) -> Value:
    if task.config.target_type == "number":
        mean, spread, least, greatest = task.model.scale.values.numpy()
        values = mean + spread * op.Reshape(logits, [-1]).cast(DOUBLE)
        return op.Clip(values, least, greatest)
    if task.config.target_type == "multi_label":
        # onnxruntime's Sigmoid rounds a small probability to zero.
        return 1.0 / (1.0 + op.Exp(op.Neg(logits)))
    return op.Softmax(logits)
