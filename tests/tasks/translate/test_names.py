"""--copy_rate: made-up names in a translator's training batches."""

import numpy as np
import pytest

import tfgcnn
from tests.helpers import write_csv
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.tasks.token_store import TokenStore
from tfgcnn.tasks.translate.examples import Translations
from tfgcnn.tasks.translate.names import MadeUpNames

ENGLISH, GERMAN = ["dog", "cat", "bird", "horse"], ["Hund", "Katze", "Vogel", "Ro\u0308sslein"]
PIECES = [*map(chr, range(128)), *(gap + x for x in ENGLISH + GERMAN for gap in ("", " "))]
PAIRS = [(a, b) for a in range(4) for b in range(4) if a != b]


def examples(rate):
    """A target has the source's two animals, the other way round."""
    sides = (
        [[ENGLISH[a], f" {ENGLISH[b]}", "."] for a, b in PAIRS],
        [[GERMAN[b], f" {GERMAN[a]}", "."] for a, b in PAIRS],
    )
    ids = (np.array([PIECES.index(x) for row in side for x in row]) for side in sides)
    rows = np.arange(len(PAIRS))
    ragged = tuple(Ragged(own, np.arange(len(rows) + 1) * 3) for own in ids)
    store = TokenStore(PIECES, ragged, rows, None, None, rows, None, None, 0)
    same = np.arange(len(PIECES), dtype=np.int32) + 2
    return Translations(store, rows, same, same, 256, None, MadeUpNames(store, rows, rate, 0))


def words(ids):
    return "".join(PIECES[n - 2] for n in ids if n >= 2).removesuffix(".").split(" ")


def test_a_word_and_its_translation_become_the_same_name():
    always = examples(1.0)
    batch = always.batch(always.rows, slice(None))
    for (a, b), source, target in zip(PAIRS, batch["source"], batch["targets"], strict=True):
        source, target = words(source.numpy()), words(target.numpy())
        if source[0] == ENGLISH[a]:
            name, expected = source[1:], [*source[1:], GERMAN[a]]
        else:
            name, expected = source[:-1], [GERMAN[b], *source[:-1]]
        assert target == expected and all(word == word.capitalize() for word in name)


def test_a_replica_gets_its_rows_of_the_whole_batch():
    always = examples(1.0)
    whole = always.batch(always.rows, slice(None))
    for shard in (slice(0, 5), slice(5, 12), slice(0, 0)):
        for side, ids in always.batch(always.rows, shard).items():
            np.testing.assert_array_equal(ids, whole[side][shard])


def test_the_rate_is_the_share_of_batches():
    some, random = examples(0.2), np.random.default_rng(0)
    batches = (random.permutation(some.rows)[:4] for _ in range(400))
    renamed = [some.names.put_in(some.store.sides, rows) is not None for rows in batches]
    assert np.mean(renamed) == pytest.approx(0.2, abs=0.06)


@pytest.mark.slow
def test_the_preset_makes_no_names_of_other_tokens(monkeypatch):
    monkeypatch.delattr(MadeUpNames, "put_in")
    sizes = {"embedding_dim": 8, "num_filters": 8, "num_layers": 1, "max_steps": 1}
    run = tfgcnn.train([("1", "2")] * 20, preset="multi30k", tokens="char", **sizes)
    assert run.metrics["train"]["steps"] == 1


def test_it_needs_subwords(tmp_path):
    data = write_csv(tmp_path / "rows.csv", [("a", "b")] * 20, ("source", "target"))
    with pytest.raises(tfgcnn.UserError, match=r"copy_rate.*use tokens=subword"):
        tfgcnn.train(data, task="seq2seq", tokens="word", copy_rate=0.1)
