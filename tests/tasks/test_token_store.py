import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import ODD_TEXTS, make_rows, scanned, untrained
from tfgcnn import UserError
from tfgcnn.engine.text import chunks
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.engine.text.vocabulary import commonest_words
from tfgcnn.settings.task_flags import TextConfig
from tfgcnn.tasks import token_store as stores


def spelled(store):
    rows = range(len(store.labels))
    return [" ".join(store.words[i] for i in store.sides[0].take(np.array([row]))) for row in rows]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFGCNN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_store_holds_every_row_across_chunks_and_counts_the_cut_ones(monkeypatch):
    monkeypatch.setattr(stores, "_CHUNK_ROWS", 2)
    rows = [(f"w{number} " * (number % 5 + 1), "ab"[number % 2]) for number in range(20)]
    store = stores.temporary_store(scanned(rows), TextConfig(max_length=3))
    assert spelled(store) == [" ".join(text.split()[:3]) for text, _ in rows]
    assert store.labels.tolist() == [0, 1] * 10
    assert store.cut == 8
    assert store.word_counts(np.arange(5)).tolist() == [1, 2, 3, 3, 3] + [0] * 15
    monkeypatch.setattr(chunks, "_CHUNKS_BEFORE_TRACING", 2)
    traced = stores.temporary_store(scanned(rows), TextConfig(max_length=3))
    assert spelled(traced) == spelled(store)
    assert traced.word_counts(np.arange(20)).tolist() == [1, 2, 3, 3, 3] * 4


def test_content_is_tokenized_once_and_a_damaged_store_is_rebuilt(cache, monkeypatch):
    builds = []
    build = stores._build
    monkeypatch.setattr(stores, "_build", lambda *arguments: builds.append(build(*arguments)))
    rows = [("one two", "a"), ("three", "b")]
    for _ in range(2):
        assert spelled(stores.cached_store(scanned(rows), TextConfig(max_length=9))) == [
            "one two",
            "three",
        ]
    assert len(builds) == 1
    next(cache.glob("*/tokens")).write_bytes(b"\0")
    assert spelled(stores.cached_store(scanned(rows), TextConfig(max_length=9))) == [
        "one two",
        "three",
    ]
    assert spelled(stores.cached_store(scanned(rows), TextConfig(max_length=1))) == [
        "one",
        "three",
    ]
    assert spelled(stores.cached_store(scanned(rows[::-1]), TextConfig(max_length=9))) == [
        "three",
        "one two",
    ]


def test_an_unwritable_cache_is_reported_and_done_without(cache, capsys):
    cache.write_text("a file")
    assert spelled(stores.cached_store(scanned([("one", "a")]), TextConfig(max_length=9))) == [
        "one"
    ]
    assert "TFGCNN_CACHE" in capsys.readouterr().err


def test_a_file_that_changes_between_its_two_readings_is_not_cached(cache, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,label\none,a\n")
    data = scanned(str(path))
    path.write_text("text,label\ntwo,a\n")
    with pytest.raises(UserError, match="changed while it was being read"):
        stores.cached_store(data, TextConfig(max_length=9))
    assert not list(cache.iterdir())


def test_the_vocabulary_ranks_by_count_and_then_by_bytes():
    words, counts = ["é", "b", "z", "rare", "absent", "a"], np.array([2, 2, 5, 1, 0, 2])
    assert commonest_words(words, counts, 9).words == ["z", "a", "b", "é", "rare"]
    assert commonest_words(words, counts, 2).words == ["z", "a"]


def test_the_vocabulary_comes_from_the_training_split_only():
    rows = [(f"only{number}", label) for number, (_, label) in enumerate(make_rows())]
    setup, _, _ = untrained(rows, test_data=[("t", "bad")], min_count=1)
    assert len(setup.batches["valid"].examples.rows) == 15
    trained_on = setup.batches["train"].examples.rows
    assert set(setup.lexicon.vocabulary.words) == {f"only{n}" for n in trained_on}


@pytest.mark.parametrize("tokens", ["word", "char", "whitespace"])
def test_the_featurizer_gives_the_tokens_of_the_store(tokens):
    texts = [text for text in ODD_TEXTS if text.strip()]
    rows = [(text, "ab"[number % 2]) for number, text in enumerate(texts)]
    setup, config, _ = untrained(rows, vocab_size=12, max_length=9, tokens=tokens)
    examples = setup.batches["train"].examples
    padded, cut = Featurizer(setup.lexicon, config.text)(tf.constant(texts))
    batch = examples.batch(examples.rows, slice(None))
    for name, distinct in (("ids", padded.words), ("spellings", padded.spellings)):
        found = tf.gather(distinct, padded.places)
        assert found.numpy().tolist() == batch[name].numpy().tolist()
    assert cut.numpy().sum() == examples.store.cut > 0
