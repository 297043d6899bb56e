import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfgcnn.tasks.lm.windows import OverlappingWindows, ShuffledWindows, Streams

sizes = given(st.integers(1, 90), st.integers(1, 12), st.integers(1, 20))


def corpus(size):
    """Each token is its place plus one, so that the one before the first is the end mark."""
    return np.arange(1, size + 1, dtype=np.int32)


def epoch(batches, number=0):
    return [batches(number * batches.per_epoch + step) for step in range(batches.per_epoch)]


@settings(max_examples=15)
@sizes
def test_an_epoch_predicts_every_token_once_from_the_one_before(size, batch_size, length):
    ids = corpus(size)
    for batches in (
        ShuffledWindows(ids, batch_size, length, seed=0),
        OverlappingWindows(ids, batch_size, length, reach=5),
        Streams(ids, batch_size, length),
    ):
        seen = []
        for batch in epoch(batches, int(not isinstance(batches, OverlappingWindows))):
            assert {name: part.dtype for name, part in batch.items()} == {
                name: part.dtype.as_numpy_dtype for name, part in batches.spec.items()
            }
            scored = batch["targets"] >= 0
            assert scored.any()
            assert (batch["ids"][scored] == batch["targets"][scored] - 1).all()
            seen += batch["targets"][scored].tolist()
        assert sorted(seen) == ids.tolist()


@settings(max_examples=10)
@sizes
def test_each_stream_goes_on_where_it_stopped_until_the_epoch_ends(size, batch_size, length):
    batches = epoch(Streams(corpus(size), batch_size, length), 1)
    rows = np.concatenate([batch["targets"] for batch in batches], axis=1)
    assert rows[rows >= 0].tolist() == corpus(size).tolist()
    assert [batch["goes_on"].any() for batch in batches] == [False] + [True] * (len(batches) - 1)


def test_each_epoch_and_seed_cuts_and_orders_the_windows_anew():
    def starts(seed, number):
        batches = epoch(ShuffledWindows(corpus(6400), 10, 64, seed), number)
        return np.concatenate([batch["targets"][:, 0] for batch in batches])

    first = starts(0, 0)
    assert (first == starts(0, 0)).all()
    assert abs(np.corrcoef(first, np.arange(100))[0, 1]) < 0.3
    assert len({order[0] % 64 for order in (first, starts(0, 1), starts(1, 0))}) == 3
