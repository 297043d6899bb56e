"""Each token's vector, as `models/embedding.py` gives it."""

from typing import Any

import numpy as np

from tfgcnn.export.onnx.arrays import count, diff, join, sums_between, take, where
from tfgcnn.export.onnx.graph import FLOAT, Value, cond, op
from tfgcnn.export.onnx.tables import KeyTable, precomputed, weight
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.export.onnx.words import Rows, Spellings, Words
from tfgcnn.tasks.classify.features.word_features import CHARACTER_NGRAMS
from tfgcnn.tasks.classify.task import ClassifierTask


def token_vectors(task: ClassifierTask, words: Words, tokens: Tokens, numbers: Value) -> Value:
    """Returns float32 [tokens, channels]. A separator's mean nothing."""
    embedding, lexicon = task.model.embedding, task.lexicon
    if embedding.table is not None:
        vectors = op.Gather(weight(embedding.table), take(words.ids, numbers))
    elif embedding.known is not None:
        vectors = op.Gather(weight(embedding.known), take(words.summed_ids, numbers))
    else:
        vectors = op.Gather(np.zeros((1, task.config.model.embedding_dim), np.float32), numbers * 0)
    if embedding.bigrams is not None:
        rows = KeyTable(lexicon.bigrams)(words.keys_with_previous(numbers))
        vectors += op.Gather(_after_zeros(embedding.bigrams), rows)
    if embedding.subwords is None and embedding.pieces is None:
        return vectors
    places = where(take(words.is_spelled, numbers))

    def with_spellings() -> list[Value]:
        spellings, parts = Spellings(tokens, places), []
        if embedding.subwords is not None:
            table = KeyTable(lexicon.subwords)
            parts.append(_evenly(embedding.subwords, spellings.runs(table, *CHARACTER_NGRAMS)))
        if embedding.pieces is not None:
            table = KeyTable(lexicon.pieces)
            parts.append(_evenly(embedding.pieces, spellings.pieces(table)))
        sums = op.Sum(op.Gather(vectors, places), *parts)
        return [op.ScatterND(vectors, op.Unsqueeze(places, [1]), sums)]

    return cond(count(places) > 0, with_spellings, lambda: [vectors])[0]


def _after_zeros(table: Any) -> Value:
    return precomputed(join(np.zeros((1, table.shape[1]), np.float32), weight(table)))


def _evenly(table: Any, bags: Rows) -> Value:
    """Each bag's sum, over the root of its size."""
    rows, bounds = bags.found()
    sums = sums_between(op.Gather(_after_zeros(table), join([0], rows)), bounds)
    return sums / op.Unsqueeze(op.Sqrt(op.Max(diff(bounds), 1).cast(FLOAT)), [1])
