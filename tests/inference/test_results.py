"""From a classifier's outputs to results."""

import numpy as np
import pytest

from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.results import likeliest_first
from tfgcnn.inference.targets import target_of


@pytest.mark.parametrize("top_k", [None, 1, 2, 5, 30, 99])
def test_labels_that_tie_keep_their_order(top_k):
    probabilities = np.random.default_rng(0).integers(0, 12, (50, 40)).astype(np.float32)
    expected = [sorted(range(40), key=lambda n: (-row[n], n))[:top_k] for row in probabilities]
    assert likeliest_first(probabilities, top_k).tolist() == expected


@pytest.mark.parametrize("rows", [1, 20])
def test_so_do_those_of_a_result_in_a_batch_of_any_size(rows):
    metadata = Metadata(list("abcd"), "label", 0, None, False, "word", 9)
    chances = np.tile(np.float32([0.125, 0.375, 0.125, 0.375]), (rows, 1))
    result = target_of(metadata).results(chances, 3)[-1]
    assert (result["label"], list(result["probabilities"])) == ("b", ["b", "d", "a"])


def test_several_labels_each_have_a_threshold_unless_one_is_given():
    metadata = Metadata(list("abc"), "multi_label", 0, [0.9, 0.3, 0.3], False, "word", 9)
    chances = np.array([[0.8, 0.3, 0.6], [0.1, 0.1, 0.1], [0.9, 0.9, 0.2]], np.float32)

    def labels(top_k, threshold):
        results = target_of(metadata).under(threshold).results(chances, top_k)
        return ["".join(one["labels"]) for one in results]

    assert labels(None, 0) == ["cb", "", "ab"]
    assert labels(1, 0) == ["c", "", "a"]
    assert labels(None, 0.5) == ["ac", "", "ab"]
