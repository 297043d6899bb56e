import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfgcnn.engine.batches import ShuffledBatches, bucket_length, group_by_length
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.token_store import TokenStore


def examples(count):
    """Sorted by label, with lengths from 1 to 60."""
    offsets = np.cumsum([0, *np.random.default_rng(0).integers(1, 61, count)])
    labels = np.arange(count) * 4 // count
    texts = Ragged(np.zeros(offsets[-1], np.int32), offsets)
    store = TokenStore(["w"], (texts,), labels, None, None, np.arange(len(labels)), None, None, 0)
    return Examples(store, np.arange(count), np.array([2, 0]), None, np.arange(4), {}, 4)


@given(st.integers(1, 300), st.integers(1, 40), st.integers(0, 3))
def test_an_epoch_has_every_row_once(count, batch_size, epoch):
    batches = ShuffledBatches(examples(count), batch_size, seed=0)
    rows = [batches.rows(epoch * batches.per_epoch + step) for step in range(batches.per_epoch)]
    assert sorted(np.concatenate(rows)) == list(range(count))
    assert sum(len(batch) != batch_size for batch in rows) <= 1


def test_a_batch_depends_only_on_the_seed_and_step():
    data = examples(500)
    first, second, other = (ShuffledBatches(data, 10, seed) for seed in (0, 0, 1))
    forwards = [first.rows(step).tolist() for step in range(100)]
    assert [second.rows(step).tolist() for step in reversed(range(100))] == forwards[::-1]
    assert other.rows(0).tolist() != forwards[0]
    assert not {frozenset(rows) for rows in forwards[:50]} & {frozenset(r) for r in forwards[50:]}


def test_batches_mix_a_sorted_file_and_waste_little_on_padding():
    batches = ShuffledBatches(examples(40_000), 64, seed=0)
    first = [batches(step) for step in range(50)]
    assert all(len(set(batch["label"])) == 4 for batch in first if len(batch["label"]) == 64)
    positions = sum(batch["ids"].size for batch in first)
    assert positions < 1.1 * sum(np.count_nonzero(batch["ids"]) for batch in first)


def test_buckets_are_few_and_tight():
    buckets = {length: bucket_length(length) for length in range(2049)}
    assert all(length <= bucket <= length * 17 / 16 for length, bucket in buckets.items())
    assert len(set(buckets.values())) < 140


def test_long_texts_make_smaller_evaluation_batches():
    groups = group_by_length(np.array([5] * 300 + [40_000, 0, 70_000]), 256)
    assert [len(group) for group in groups] == [1, 1, 256, 45]
    assert sorted(np.concatenate(groups)) == list(range(303))
