"""The vectors of the last two and three tokens."""

import collections
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import (
    TINY_LM,
    assert_same,
    best_arrays,
    fit,
    fit_tiny_lm,
    last_checkpoint,
    make_lines,
)
from tfgcnn.models.ngram_embedding import KEYS, TABLE, NgramEmbedding, last_tokens, ngram_keys
from tfgcnn.settings.config import from_flat, resolve
from tfgcnn.tasks.lm import ngrams, setup
from tfgcnn.tasks.lm.ngrams import commonest_ngrams

SIZE = 5
CORPUS = np.random.default_rng(0).choice(SIZE, 400, p=[0.2, 0.4, 0.3, 0.07, 0.03]).astype(np.int32)


def counted_by_hand(ids, by_line):
    counts, earlier = collections.Counter(), (0, 0)
    for token in ids.tolist():
        if by_line and token == 0:
            earlier = 0, 0
        counts.update([(earlier[1], token), (*earlier, token)])
        earlier = earlier[1], token
    return counts


def key_of(ngram):
    keys = ngram_keys(tf.constant([[[0, *ngram][-3:]]]), SIZE)
    return int(keys[0, 0, len(ngram) - 2])


def test_every_bigram_and_trigram_has_a_key_of_its_own():
    every = [ngram for order in (2, 3) for ngram in np.ndindex((SIZE,) * order)]
    assert len(set(map(key_of, every))) == len(every)


@pytest.mark.parametrize("by_line", [False, True])
def test_those_that_are_used_often_enough_are_kept(by_line):
    counts = counted_by_hand(CORPUS, by_line)
    expected = {key_of(ngram) for ngram, count in counts.items() if count >= 3}
    assert 10 < len(expected) < len(counts)
    assert set(commonest_ngrams(CORPUS, SIZE, by_line, 3).tolist()) == expected


def test_only_the_commonest_are_kept_and_a_long_corpus_is_sampled(monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_NGRAMS", 4)
    commonest = counted_by_hand(CORPUS, False).most_common(4)
    assert set(commonest_ngrams(CORPUS, SIZE, False, 1)) == {key_of(x) for x, _ in commonest}
    monkeypatch.setattr(ngrams, "_BLOCK_TOKENS", 10)
    monkeypatch.setattr(ngrams, "_MOST_BLOCKS", 2)
    blocks = np.repeat(np.int32([1, 2, 3, 4]), 10)
    expected = {key_of(x) for x in [(1, 1), (1, 1, 1), (3, 3), (3, 3, 3)]}
    assert set(commonest_ngrams(blocks, SIZE, False, 2)) == expected


def test_a_start_hides_the_tokens_before_it():
    ids, starts = tf.constant([[3, 4, 1, 2, 3]]), tf.constant([[False, False, True, False, False]])
    tokens = last_tokens(ids, tf.constant([[1, 2]]), starts)[0]
    assert tokens.numpy().tolist() == [[1, 2, 3], [2, 3, 4], [0, 0, 1], [0, 1, 2], [1, 2, 3]]


def test_a_step_changes_only_the_rows_of_its_ngrams_and_the_one_for_all_others():
    layer = NgramEmbedding(0, SIZE, 3, 4)
    layer.keep_only(np.array([key_of((1, 2, 3)), key_of((4, 4)), key_of((1, 2))]))
    with tf.GradientTape() as tape:
        vectors = layer(tf.constant([[1, 2, 3]]))
    gradient = tape.gradient(vectors, layer.vectors)
    assert isinstance(gradient, tf.IndexedSlices)
    assert gradient.indices.numpy().tolist() == [3, 3, 0, 3, 3, 2]


@pytest.mark.parametrize(
    ("asked", "large", "expected"),
    [(None, False, False), (None, True, True), (False, True, False), (True, False, True)],
)
def test_they_are_on_for_a_large_corpus_unless_a_flag_says(monkeypatch, asked, large, expected):
    monkeypatch.setattr(setup, "NGRAM_CORPUS_TOKENS", 100 if large else 10_000)
    monkeypatch.setattr("tfgcnn.engine.fit.Fit.run", lambda *_: None)
    model = fit_tiny_lm("run", ngram_embeddings=asked).first.setup.task.model
    assert (model.network.ngrams is not None) == expected


@pytest.mark.parametrize(
    ("flags", "uses", "dropout"),
    [
        ({"max_steps": 10}, 3, 0),
        ({"epochs": 1, "dropout": 0.15}, 3, 0.15),
        ({"max_steps": 10, "preset": "ptb"}, 3, 0.25),
        ({"max_steps": 200}, 6, 0.15),
        ({}, 18, 0.15),
    ],
    ids=str,
)
def test_more_epochs_get_more_guards_against_overfitting(flags, uses, dropout):
    tokens, config = 100 * 16 * 64, resolve({"task": "lm", **flags})
    settled = setup.settled_by_corpus(tokens, config)
    assert (settled["ngram_uses"], settled["dropout"]) == (uses, dropout)
    for epochs in (1, 9):
        resumed = from_flat({**config.flat(), **settled, "epochs": epochs, "max_steps": None})
        assert setup.settled_by_corpus(tokens, resumed) == settled


@pytest.mark.slow
def test_a_run_that_is_resumed_for_longer_keeps_its_ngrams():
    fit_tiny_lm("run")
    before = best_arrays("run")[KEYS]
    fit(make_lines(), run_dir="run", resume=True, max_steps=200)
    assert last_checkpoint("run").state["step"] == 200
    np.testing.assert_array_equal(last_checkpoint("run").arrays[KEYS], before)


def test_a_corpus_with_no_common_ngram_trains_without_them(capsys):
    fit_tiny_lm("run", ["a b c d e f"], ngram_embeddings=True)
    assert TABLE not in best_arrays("run")
    assert "N-grams with a vector: 0" in capsys.readouterr().err


def test_an_export_has_them_as_int8_and_answers_as_its_run_does(trained_lm):
    run, lines = trained_lm("gate_cnn"), make_lines(5, seed=3)
    arrays = best_arrays(run.run_dir)
    assert np.abs(arrays[TABLE]).max(axis=1).min() > 0
    assert arrays[TABLE].shape[0] == len(arrays[KEYS]) + 1 > TINY_LM["embedding_dim"]
    stored = tf.train.load_checkpoint(str(run.run_dir / "export/1/variables/variables"))
    dtypes = stored.get_variable_to_dtype_map()
    tables = [x for x, shape in stored.get_variable_to_shape_map().items() if len(shape) == 2]
    tables = [x for x in tables if stored.get_tensor(x).shape == arrays[TABLE].shape]
    assert [dtypes[name] for name in tables] == [tf.int8]
    expected = [result["log_probability"] for result in run.score(lines)]
    for other in (tfgcnn.load(run.run_dir / "export"), pickle.loads(pickle.dumps(run))):
        assert_same([result["log_probability"] for result in other.score(lines)], expected)
