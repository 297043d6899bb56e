import functools

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import assert_same
from tfgcnn.tasks.classify.features.overlap import overlap
from tfgcnn.tasks.classify.thresholds import tuned_thresholds
from tfgcnn.tasks.translate.metrics import edit_distance

TOKENS = st.lists(st.sampled_from(["a", "b", "a\0"]), max_size=7).map(tuple)


@functools.cache
def by_definition(first, second):
    if not (first and second):
        return len(first + second)
    replaced = by_definition(first[1:], second[1:]) + (first[0] != second[0])
    return min(replaced, 1 + by_definition(first[1:], second), 1 + by_definition(first, second[1:]))


@given(TOKENS, TOKENS)
def test_edit_distance_is_the_fewest_edits(first, second):
    assert edit_distance(first, second) == by_definition(first, second)


def test_a_threshold_falls_between_a_labels_rows_and_the_others():
    targets = np.tile(np.arange(400)[:, None] < 200, [1, 2]).astype(float)
    logits = np.where(targets, [-0.5, 3], [-2.5, 1])
    low, high = tuned_thresholds(logits, targets, np.ones(len(logits)))
    assert 0.1 < low < 0.35 and 0.75 < high < 0.94


def test_overlap_compares_each_text_with_its_own_partner_and_never_matches_unknown_words():
    places = tf.constant([[2, 3, 4, 1], [1, 2, 3, 0], [4, 0, 0, 0], [0, 0, 0, 0]])
    shared, figures = overlap(places, places > 1, tf.constant([4, 3, 1, 0]))
    assert shared.numpy().astype(int).tolist() == [[1, 1, 0, 0], [0, 1, 1, 0], [0] * 4, [0] * 4]
    assert_same((figures[0, ::2] + 1) / 2, [2 / 4, 1 / 3, 2 / 3, 1 / 2])
    assert_same(np.expm1(figures[0, 1::2] + 1), [2, 2, 1, 1])
