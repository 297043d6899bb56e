"""Each token's vector, as `tasks/classify/forward.py` gives it."""

import numpy as np

from tfgcnn.export.onnx.arrays import count, diff, join, sums_between, take, where
from tfgcnn.export.onnx.graph import FLOAT, Value, cond, op
from tfgcnn.export.onnx.tables import KeyTable, weight
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.export.onnx.words import Rows, Spellings, Words
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.keys import CHARACTER_NGRAMS
from tfgcnn.inference.quantized import Quantized, Weight


def token_vectors(frozen: FrozenClassifier, words: Words, tokens: Tokens, numbers: Value) -> Value:
    """Returns float32 [tokens, channels]. A separator's mean nothing."""
    weights, lexicon = frozen.weights, words.lexicon
    table = weights["embedding.table"]
    ids = words.ids if table.shape[0] == lexicon.vocabulary.size else words.summed_ids
    vectors = op.Gather(weight(table), take(ids, numbers))
    if len(lexicon.bigrams):
        rows = KeyTable(lexicon.bigrams)(words.keys_with_previous(numbers))
        vectors += _rows_of(weights["embedding.bigrams"], rows)
    if not (len(lexicon.subwords) or len(lexicon.pieces)):
        return vectors
    places = where(take(words.is_spelled, numbers))

    def with_spellings() -> list[Value]:
        spellings, parts = Spellings(tokens, places), []
        if len(lexicon.subwords):
            runs = spellings.runs(KeyTable(lexicon.subwords), *CHARACTER_NGRAMS)
            parts.append(_scaled_sums(weights["embedding.subwords"], runs))
        if len(lexicon.pieces):
            pieces = spellings.pieces(KeyTable(lexicon.pieces))
            parts.append(_scaled_sums(weights["embedding.pieces"], pieces))
        sums = op.Sum(op.Gather(vectors, places), *parts)
        return [op.ScatterND(vectors, op.Unsqueeze(places, [1]), sums)]

    return cond(count(places) > 0, with_spellings, lambda: [vectors])[0]


def _rows_of(table: Weight, rows: Value) -> Value:
    """They are counted from 1, and row 0 is zero. An int8 table stays int8 in memory."""
    zero_row = [(1, 0), (0, 0)]
    if not isinstance(table, Quantized):
        return op.Gather(np.pad(table, zero_row), rows)
    steps = op.Gather(np.pad(table.steps, zero_row), rows).cast(FLOAT)
    return steps * op.Gather(table.scales, op.Max(rows - 1, 0) / table.group)


def _scaled_sums(table: Weight, bags: Rows) -> Value:
    """Each bag's sum, over the root of its size."""
    rows, bounds = bags.found()
    sums = sums_between(_rows_of(table, join([0], rows)), bounds)
    return sums / op.Unsqueeze(op.Sqrt(op.Max(diff(bounds), 1).cast(FLOAT)), [1])
