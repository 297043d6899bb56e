import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_rows, train_tiny
from tfgcnn.data.split import stratified_split


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.floats(0, 0.99), st.integers(0, 9))
def test_a_split_is_a_partition_that_leaves_every_label_in_training(counts, fraction, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    train, valid = stratified_split(labels, fraction, seed)
    assert sorted([*train, *valid]) == list(range(len(labels)))
    assert set(labels[train]) == set(labels)
    if len(valid):
        held = np.bincount(labels[valid], minlength=len(counts))
        assert np.all(np.abs(held - np.array(counts) * fraction) <= 1)


def test_the_seed_picks_the_rows():
    labels = np.repeat([0, 1, 2], [100, 50, 2])
    first, second = (stratified_split(labels, 0.1, seed)[1] for seed in (0, 1))
    assert np.bincount(labels[first]).tolist() == [10, 5]
    assert first.tolist() != second.tolist()


def test_a_rare_label_stays_in_training_and_the_run_says_so(capsys):
    run = train_tiny("run", [*make_rows(), ("unique", "rare")], max_steps=1)
    assert run.metrics["valid"]["per_label"]["rare"]["support"] == 0
    assert "wholly in training: 'rare'" in capsys.readouterr().err


def test_two_rows_train_without_a_split_and_the_run_says_so(capsys):
    run = train_tiny("run", [("great", "good"), ("awful", "bad")], epochs=None)
    assert run.metrics["valid"] is None
    assert "too small for a validation split" in capsys.readouterr().err
    assert [result["label"] for result in run.predict(["great", "awful"])] == ["good", "bad"]
