"""The linear path: two linear models on the TF-IDF weights of word and character n-grams."""

import functools
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer, rows_of
from tfgcnn.tasks.classify.features.bags import Bags
from tfgcnn.tasks.classify.features.overlap import OVERLAP_FIGURES, VIEWS, views
from tfgcnn.tasks.classify.features.word_features import Features, LabelWeights, ngram_bags
from tfgcnn.tasks.classify.models.words import gather_densely

SMOOTHING = 0.02  # What naive Bayes adds to the sum of an n-gram's weights under each label.


class LinearPath(Layer):
    """`margins` are trained as a support vector machine's. Naive Bayes is counted, not trained."""

    def __init__(self, ngrams: int, outputs: int, counted: bool = True) -> None:
        super().__init__("linear", seed=0)
        self.table = self._weight("table", np.zeros((ngrams, outputs)))
        # The mean target, of 1 for one label and -1 for the others.
        self.bias = self._weight("bias", np.full(outputs, 2 / outputs - 1))
        if counted:
            self.log_counts = self._weight("log_counts", self.table.numpy(), trainable=False)
            self.log_totals = self._weight("log_totals", np.zeros(outputs), trainable=False)

    def margins(self, features: Features) -> tf.Tensor:
        """Returns float32 [batch, outputs]."""
        rows = functools.partial(rows_of, self.table.value)
        return _weighted(features, rows) + self.bias.value

    def naive_bayes(self, features: Features) -> tf.Tensor:
        """Returns float32 [batch, outputs]: log-likelihoods, less their mean."""

        def rows(ids: tf.Tensor) -> tf.Tensor:
            logs = rows_of(self.log_counts.value, ids) - self.log_totals.value
            return logs - tf.reduce_mean(logs, axis=1, keepdims=True)

        return _weighted(features, rows)

    def set_counts(self, counts: np.ndarray) -> None:
        """Takes [ngrams, outputs]: the sum of each n-gram's weights in each label's texts."""
        totals = np.log(counts.sum(axis=0, dtype=np.float64) / SMOOTHING + len(counts))
        self.log_counts.assign(np.log1p(counts / SMOOTHING))
        self.log_totals.assign(totals - totals.mean())


class SparseLinearPath(Layer):
    """For many labels: an n-gram has weights only for the few that it is commonest under."""

    def __init__(self, weights: int, outputs: int, counted: bool) -> None:
        super().__init__("linear", seed=0)
        self.table = self._weight("table", np.zeros((weights, 1)))
        self.bias = self._weight("bias", np.full(outputs, 2 / outputs - 1))
        if counted:
            self.log_counts = self._weight("log_counts", self.table.numpy(), trainable=False)
            self.log_totals = self._weight("log_totals", np.zeros(outputs), trainable=False)

    def margins(self, features: Features) -> tf.Tensor:
        return self._summed(self.table, features["label_weights"]) + self.bias.value

    def naive_bayes(self, features: Features) -> tf.Tensor:
        entries = features["label_weights"]
        logs = self._summed(self.log_counts, entries) - entries.sums * self.log_totals.value
        return logs - tf.reduce_mean(logs, axis=1, keepdims=True)

    def set_counts(self, counts: np.ndarray, totals: np.ndarray, ngrams: int) -> None:
        """Takes a count for each weight, and for each label the sum of its own."""
        totals = np.log(totals / SMOOTHING + ngrams)
        self.log_counts.assign(np.log1p(counts / SMOOTHING)[:, None])
        self.log_totals.assign(totals - totals.mean())

    def _summed(self, table: keras.Variable, entries: LabelWeights) -> tf.Tensor:
        values = gather_densely(tf.reshape(rows_of(table.value, entries.ids), [-1]), entries.places)
        return entries.sum(values, self.bias.shape[0])


class PairLinearPath(Layer):
    """Margins for pairs. An n-gram has a weight in each of the `views`."""

    def __init__(self, ngrams: int, outputs: int) -> None:
        super().__init__("linear", seed=0)
        self.table = self._weight("table", np.zeros((ngrams, VIEWS, outputs)))
        self.overlap = self._weight("overlap", np.zeros((OVERLAP_FIGURES, outputs)))
        self.bias = self._weight("bias", np.full(outputs, 2 / outputs - 1))

    def margins(self, features: Features) -> tf.Tensor:
        """Returns float32 [pairs, outputs]."""
        words, characters, texts = ngram_bags(features)
        of_words, of_runs = (
            tf.unstack(rows_of(self.table.value, bags.ids), VIEWS, axis=1)
            for bags in (words, characters)
        )
        of_spellings = [gather_densely(characters.sum(rows), texts.ids) for rows in of_runs]
        by_text = map(Bags.sum, views(words) + views(texts), of_words + of_spellings)
        by_pair = tf.reshape(tf.add_n(list(by_text)), [-1, 2, self.bias.shape[0]])
        figures = tf.matmul(features["overlap"], self.overlap.value)
        # The mean of two texts, so that a step moves a pair's margin as far as it would a text's.
        return (tf.reduce_sum(by_pair, axis=1) + figures) / 2 + self.bias.value


def counts_of(log_counts: np.ndarray) -> np.ndarray:
    """What `LinearPath.set_counts` was given."""
    return np.expm1(log_counts) * SMOOTHING


def add_counts(counts: np.ndarray, features: Features, targets: tf.Tensor) -> None:
    """Adds a batch to `counts`. `targets` is float32 [batch, outputs], each text's labels."""
    words, characters, texts = ngram_bags(features)
    by_word = tf.math.unsorted_segment_sum(texts.spread(targets), texts.ids, characters.shape[0])
    counts[words.ids.numpy()] += words.spread(targets).numpy()
    counts[characters.ids.numpy()] += characters.spread(by_word).numpy()


def _weighted(features: Features, rows: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    words, characters, texts = ngram_bags(features)
    by_word = gather_densely(characters.sum(rows(characters.ids)), texts.ids)
    return words.sum(rows(words.ids)) + texts.sum(by_word)
