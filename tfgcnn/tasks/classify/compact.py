"""Rearranging a trained classifier to answer faster. It can then no longer train.

The sums over a common word's subwords, pieces and character n-grams are worked out once, so
only the others are spelled out. Naive Bayes is folded into the table of margins.
"""

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.base.liveness import report_progress
from tfgcnn.engine.layers.core import rows_of
from tfgcnn.engine.text.featurizer import Tokens
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.tasks.classify.models.classifier import NETWORK, PathWeights
from tfgcnn.tasks.classify.models.linear_path import LinearPath
from tfgcnn.tasks.classify.task import ClassifierTask

_CHUNK_WORDS = 1 << 14
# Rarer words would cost more room, and time in loading, than they save.
_MOST_WORDS, _MOST_CELLS = 1 << 16, 1 << 20


def make_compact(task: ClassifierTask) -> None:
    model, lexicon = task.model, task.lexicon
    # A word's sums would be dense, which many labels have no room for.
    if not lexicon.reads_spellings or len(lexicon.bounds):
        return
    if "naive_bayes" in model.path_weights.first:
        _fold_naive_bayes(task)
    cells = 1 if model.linear is None else np.prod(model.linear.table.shape[1:])
    words = lexicon.vocabulary.words[: min(_MOST_WORDS, _MOST_CELLS // cells)]
    spellings = [*[b""] * FIRST_WORD_ID, *utf8(words)]
    vectors, sums, squares = [], [], []
    for start in range(0, len(spellings), _CHUNK_WORDS):
        report_progress()
        chunk = tf.constant(spellings[start : start + _CHUNK_WORDS])
        features = task.features.of(
            Tokens(start + tf.range(len(chunk)), chunk, tf.zeros([0, 0], tf.int32))
        )
        vectors.append(model.embedding(features))
        if model.linear is not None:
            bags = features["character_ngrams"]
            rows = rows_of(model.linear.table.value, bags.ids)
            flat = bags.sum(tf.reshape(rows, [-1, np.prod(rows.shape[1:])]))
            sums.append(tf.reshape(flat, [len(chunk), *rows.shape[1:]]))
            squares.append(features["squares"])
    if model.embedding.table is None:
        model.embedding.add_table("known", np.concatenate(vectors))
    else:
        model.embedding.table.value[: len(spellings)].assign(np.concatenate(vectors))
    if model.linear is not None:
        model.linear.add_table("known", np.concatenate(sums))
    task.read_with(lexicon, np.concatenate(squares or [np.zeros(len(spellings), np.float32)]))


def _fold_naive_bayes(task: ClassifierTask) -> None:
    model, old = task.model, task.model.linear
    mix = model.path_weights.as_dict()
    logs = old.log_counts.numpy() - old.log_totals.numpy()
    logs -= logs.mean(axis=1, keepdims=True)
    new = LinearPath(len(logs), len(task.labels), counted=False)
    new.table.assign(mix["margins"] * old.table.numpy() + mix["naive_bayes"] * logs)
    new.bias.assign(mix["margins"] * old.bias.numpy())
    model.replace_linear_path(new, PathWeights({NETWORK: mix[NETWORK], "margins": 1.0}))
