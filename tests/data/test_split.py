import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfgcnn.data.splits.stratified import have_conflicts, stratified_split


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.floats(0, 0.99), st.integers(0, 9))
def test_a_split_is_a_partition_that_leaves_every_label_in_training(counts, fraction, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    train, valid = stratified_split(labels, np.arange(len(labels)), fraction, seed, labels < 0)
    assert sorted([*train, *valid]) == list(range(len(labels)))
    assert set(labels[train]) == set(labels)
    if len(valid):
        held = np.bincount(labels[valid], minlength=len(counts))
        assert np.all(np.abs(held - np.array(counts) * fraction) <= 1)


@given(st.integers(0, 999), st.integers(2, 400), st.floats(0.05, 0.9))
def test_a_text_never_lands_on_both_sides(seed, distinct, fraction):
    random = np.random.default_rng(seed)
    texts = random.integers(0, distinct, 300)
    labels = np.where(random.random(300) < 0.02, 3, texts % 3)
    train, valid = stratified_split(labels, texts, fraction, seed, have_conflicts(labels, texts))
    assert not set(texts[labels == 3]) & set(texts[labels < 3]) & set(texts[valid])
    assert not set(texts[train]) & set(texts[valid])
    assert set(labels[train]) == set(labels)
    assert len(valid) <= 300 * fraction + 2


def test_the_seed_picks_the_rows():
    labels = np.repeat([0, 1, 2], [100, 50, 2])
    first, second = (
        stratified_split(labels, np.arange(152), 0.1, seed, labels < 0)[1] for seed in (0, 1)
    )
    assert np.bincount(labels[first]).tolist() == [10, 5]
    assert first.tolist() != second.tolist()
