"""What --weight_column and --group_column do to a run."""

import numpy as np
import pytest

from tests.helpers import (
    assert_identical_arrays,
    assert_same,
    best_arrays,
    fit_tiny,
    make_rows,
    slow_but,
    tiny,
    untrained,
)
from tfgcnn import UserError
from tfgcnn.settings.data_flags import IN_MEMORY
from tfgcnn.sklearn import TextClassifier


def weighted(rows, weights):
    both = zip(rows, weights, strict=True)
    return [{"text": text, "label": label, "w": weight} for (text, label), weight in both]


@pytest.mark.slow
def test_equal_weights_of_any_size_change_nothing_and_weight_0_removes_a_row():
    rows = make_rows()
    fit_tiny("plain", rows[5:], max_steps=5)
    fit_tiny("equal", weighted(rows, [0] * 5 + [250] * 145), weight_column="w", max_steps=5)
    assert_identical_arrays(best_arrays("equal"), best_arrays("plain"))


@pytest.mark.parametrize("target", slow_but(["label"], ["label", "multi_label", "soft", "number"]))
def test_a_rows_weight_multiplies_its_whole_loss(target):
    import tensorflow as tf

    from tfgcnn.engine.layers.dropout import DropoutKey

    rows = [(text, len(label) if target == "number" else label) for text, label in make_rows(30)]
    given = 1.0 + np.arange(30) % 3
    flags = {"train_data": IN_MEMORY, "weight_column": "w", "valid_fraction": 0, "dropout": 0}
    setup, _, _ = untrained(weighted(rows, given), target=target, **flags)
    key = DropoutKey(*(tf.constant(n, tf.int64) for n in (0, 0)), tf.constant(0), tf.constant(16))

    def objective(numbers, with_weights):
        batch = setup.batches["train"].examples.batch(np.array(numbers), slice(None))
        batch = {n: tf.constant(x) for n, x in batch.items() if with_weights or n != "weight"}
        return setup.task.step(setup.task.inputs(batch), {}, key)[0]["objective"].numpy()

    # Rows 0, 13 and 29 have the weights 1, 2 and 3, and the mean weight is 2.
    assert_same(2 * objective([0, 13, 29], True), objective([0, 13, 13, 29, 29, 29], False))


@pytest.mark.slow
def test_the_estimator_follows_the_heavier_of_two_rows_that_disagree():
    texts, labels = ["red sky", "red sky", "blue sea", "blue sea"] * 10, [0, 1, 0, 1] * 10
    estimator = TextClassifier(**tiny(max_steps=40, min_count=1))
    estimator.fit(texts, labels, sample_weight=np.array([9, 1, 1, 9] * 10))
    assert (estimator.predict_proba(["red sky", "blue sea"]).diagonal() > 0.8).all()
    for wrong in ([1, 2], [-1] * 40, ["heavy"] * 40):
        with pytest.raises(ValueError):
            estimator.fit(texts, labels, sample_weight=wrong)


def test_balanced_classes_get_the_same_sum_of_weights():
    rows = weighted(make_rows(30), [1] * 10 + [2] * 10 + [5] * 10)
    flags = {"train_data": IN_MEMORY, "weight_column": "w", "valid_fraction": 0}
    setup, _, _ = untrained(rows, class_weight="balanced", **flags)
    assert_same(setup.task._class_weights * [1, 2, 5] * 3 / 8, np.ones(3))


def test_training_validation_and_a_fold_share_no_group():
    from tfgcnn.data.loading import scan_splits
    from tfgcnn.settings.config import resolve
    from tfgcnn.tasks.rows import prepare

    groups = np.arange(300) % 25

    def parts(folds):
        config = resolve({"train_data": IN_MEMORY, "group_column": "w", "folds": folds})
        splits = scan_splits(config, {"train_data": weighted(make_rows(300), groups)})
        return prepare(splits, config, fold=2).parts

    sizes = {name: len(set(groups[part.rows])) for name, part in parts(5).items()}
    assert sizes == {"train": 18, "valid": 2, "test": 5}
    with pytest.raises(UserError, match="25 different groups to hold out, too few for --folds=26"):
        parts(26)
