"""Summing each n-gram's weights under each label: for all labels, or for its likeliest few."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfgcnn.base.log import progress
from tfgcnn.engine.batches import group_by_length
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.features.ngram_counts import Counts
from tfgcnn.tasks.classify.features.word_features import Features, WordFeatures, all_ngrams
from tfgcnn.tasks.classify.models.linear_path import SMOOTHING, add_counts

_BATCH = 2048
_MERGED_AT_ONCE = 1 << 22
# A label must have this many times the count of the best that is left out. Common n-grams, which
# say little and take most of the time, then keep few labels.
_LEAD = 1.5
_SPARE = 2  # While counting, an n-gram keeps this many times the labels that it will end with.


def count_densely(counts: np.ndarray, features: WordFeatures, examples: Examples) -> None:
    """Adds the examples to float32 [ngrams, outputs]."""
    for rows, batch in _batches(features, examples, examples.rows):
        add_counts(counts, batch, tf.constant(examples.weighted_targets(rows), tf.float32))


def count_sparsely(total: Counts, features: WordFeatures, examples: Examples, most: int) -> Counts:
    """Adds the examples to counts whose keys are `ngram * outputs + label`, in rising order.

    A label that falls far behind an n-gram's `most` likeliest is forgotten on the way. The rows
    are taken label by label, so that a count is nearly always whole by then.
    """
    by_label = examples.rows[np.argsort(examples.labels(examples.rows), kind="stable")]
    parts, outputs = [total], examples.outputs
    for rows, batch in _batches(features, examples, by_label):
        bags = tf.nest.map_structure(np.asarray, all_ngrams(batch))
        texts, ngrams = bags.entries[:, 0], bags.ids[bags.entries[:, 1]].astype(np.int64)
        owners, labels, amounts = examples.sparse_targets(rows)
        amounts = amounts * examples.weights(rows)[owners]
        bounds = np.searchsorted(owners, np.arange(len(rows) + 1))
        pairs = tf.ragged.range(bounds[texts], bounds[texts + 1])
        entries, targets = pairs.value_rowids().numpy(), pairs.values.numpy()
        keys = ngrams[entries] * outputs + labels[targets]
        parts.append(Counts(keys, bags.weights[entries] * amounts[targets]))
        if sum(len(part.keys) for part in parts[1:]) > max(_MERGED_AT_ONCE, len(parts[0].keys)):
            parts = [_likeliest(parts, outputs, _SPARE * most)]
    return _likeliest(parts, outputs, _SPARE * most)


def truncated(total: Counts, outputs: int, most: int) -> Counts:
    """Keeps each n-gram's likeliest labels, as naive Bayes should see them.

    It will give the others a count of zero, though they may have had nearly as much. So the kept
    counts are lowered, until their ratio to zero is the one that they had to the best of those.
    """
    ngrams, ranks = total.keys // outputs, _ranks(total, outputs)
    floors = np.zeros(ngrams.max(initial=0) + 1)
    floors[ngrams[ranks == most]] = total.counts[ranks == most]
    counts = SMOOTHING * (total.counts - floors[ngrams]) / (floors[ngrams] + SMOOTHING)
    kept = (ranks < most) & (total.counts >= _LEAD * floors[ngrams])
    return Counts(total.keys[kept], counts[kept])


def _likeliest(parts: list[Counts], outputs: int, most: int) -> Counts:
    keys, counts = map(np.concatenate, zip(*parts, strict=True))
    keys, places = np.unique(keys, return_inverse=True)
    total = Counts(keys, np.bincount(places, counts, len(keys)))
    kept = (_ranks(total, outputs) < most) & (total.counts > 0)
    return Counts(keys[kept], total.counts[kept])


def _ranks(total: Counts, outputs: int) -> np.ndarray:
    """Each label's place among those of its n-gram, from 0 for the largest count."""
    ngrams = total.keys // outputs
    # The bits of a positive float rise as it does.
    order = np.argsort(ngrams << 32 | ~total.counts.astype(np.float32).view(np.uint32), stable=True)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(ngrams, ngrams)
    return ranks


def _batches(
    features: WordFeatures, examples: Examples, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, Features]]:
    chunks = np.array_split(rows, 1 + len(rows) // (4 * _BATCH))
    groups = [
        chunk[group]
        for chunk in chunks
        for group in group_by_length(examples.store.lengths(chunk), _BATCH)
    ]
    for group in progress(groups, "Counting n-grams by label", "part", len(groups)):
        tokens = examples.tokens(group, slice(None))
        yield group, features({name: tf.constant(array) for name, array in tokens.items()})
