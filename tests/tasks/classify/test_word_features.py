"""The graph's n-grams, pieces and TF-IDF weights, against plain Python."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import assert_same, train_tiny, untrained
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.inference.keys import pair_keys, span_keys
from tfgcnn.tasks.classify.features import keys, ngram_counts
from tfgcnn.tasks.classify.features.pieces import cut_into_pieces
from tfgcnn.tasks.classify.models.linear_path import counts_of
from tfgcnn.tasks.classify.models.words import in_sequence

ROWS = [("the cat sat", "a"), ("the cats sat the mat", "b"), ("鱼 cat", "a"), ("\u200b", "b")]
words = st.lists(st.text("abé鱼\0", max_size=40), max_size=5)


def marked(word):
    return f"\x02{word[:30]}\x03" if word else ""


def runs(word, shortest=2, longest=5):
    spans = itertools.product(range(len(marked(word))), range(shortest, longest + 1))
    return [marked(word)[i : i + n] for i, n in spans if i + n <= len(marked(word))]


def key_of(ngram):
    if isinstance(ngram, str):
        return int(span_keys([ngram])[0])
    own = keys.word_keys(tf.constant(ngram)).numpy()
    return int(own[0] if len(own) == 1 else pair_keys(own[:1], own[1:])[0])


def word_ngrams(tokens):
    return {*zip(tokens), *itertools.pairwise(["", *tokens, ""])} if tokens else set()


def test_the_keys_that_runs_store_never_change():
    assert [key_of(("cat",)), key_of(("the", "cat")), key_of("\x02ca")] == [
        5895093417125187289,
        -3053322269640689029,
        8402537912585306313,
    ]


@given(words)
def test_spans_are_every_run_of_each_word(words):
    found = keys.spans(tf.constant(words, tf.string), 2, 5)
    expected = [(number, run) for number, word in enumerate(words) for run in runs(word)]
    assert found.words.numpy().tolist() == [number for number, _ in expected]
    assert found.keys.numpy().tolist() == span_keys([run for _, run in expected]).tolist()


@given(words, st.lists(st.text("abé\x02\x03", min_size=1, max_size=3), unique=True, max_size=30))
def test_words_are_cut_by_greedy_longest_match(words, pieces):
    expected = []
    for number, rest in enumerate(map(marked, words)):
        while rest:
            piece = max((p for p in pieces if rest.startswith(p)), key=len, default="")
            expected += [(number, pieces.index(piece))] if piece else []
            rest = rest[len(piece) or 1 :]
    found = cut_into_pieces(tf.constant(words, tf.string), keys.KeyTable(span_keys(pieces)))
    assert list(zip(*(part.numpy() for part in found), strict=True)) == expected


def test_the_linear_path_is_tf_idf_and_naive_bayes(monkeypatch):
    monkeypatch.setattr(ngram_counts, "_CHUNK_TOKENS", 4)
    setup, config, _ = untrained(ROWS, min_count=1)
    texts = [text.replace("\u200b", "").split() for text, _ in ROWS]
    holders = collections.Counter(ngram for tokens in texts for ngram in word_ngrams(tokens))
    holders.update(run for tokens in texts for word in set(tokens) for run in runs(word))
    place = {ngram: setup.lexicon.ngrams.tolist().index(key_of(ngram)) for ngram in holders}
    assert len(place) == len(setup.lexicon.ngrams)

    def vector(tokens):
        result = np.zeros(len(place))
        pairs = itertools.pairwise(["", *tokens, ""])
        counts = collections.Counter([*zip(tokens), *pairs])
        spelled = [(run, tokens.count(word)) for word in set(tokens) for run in runs(word)]
        for ngrams in counts.items(), spelled:
            known = [(ngram, count) for ngram, count in ngrams if ngram in place]
            weights = 1 + np.log([max(5 / (1 + holders[ngram]), 1) for ngram, _ in known])
            weights *= 1 + np.log([count for _, count in known])
            np.add.at(result, [place[n] for n, _ in known], weights / np.linalg.norm(weights))
        return result

    linear = setup.task.model.linear
    counts = np.array([vector(tokens) for tokens in texts]).T @ np.eye(2)[[0, 1, 0, 1]]
    assert_same(counts_of(linear.log_counts.numpy()), counts)

    table = np.random.default_rng(0).normal(size=linear.table.shape)
    linear.table.assign(table)
    new = ["the mat the mat the mats", "", "zzz", "cat"]
    features = setup.task.features.of(Featurizer(setup.lexicon, config.text)(tf.constant(new))[0])
    vectors = np.array([vector(text.split()) for text in new])
    assert_same(linear.margins(features), vectors @ table)
    likelihoods = vectors @ np.log((counts + 0.02) / (counts + 0.02).sum(axis=0))
    assert_same(linear.naive_bayes(features), likelihoods - likelihoods.mean(1, keepdims=True))


def test_tables_keep_the_commonest_ngrams_and_only_shared_subwords():
    lexicon = untrained(ROWS, max_ngrams=1)[0].lexicon
    assert lexicon.ngrams.tolist() == [key_of("at")]
    holders = collections.Counter(
        run for word in ("the", "cat", "sat", "cats", "mat", "鱼") for run in runs(word, 3)
    )
    assert set(lexicon.subwords) == {key_of(run) for run in holders if holders[run] > 1}


@pytest.mark.slow
def test_a_misspelled_word_is_understood_by_both_paths():
    stems = {"good": "delight", "bad": "horrib", "so-so": "mediocr"}
    known = [(stem + end, label) for label, stem in stems.items() for end in ("a", "o", "u")]
    run = train_tiny("run", known * 8, valid_fraction=0, epochs=8)
    rows = [("deligth", "good"), ("horrrible", "bad"), ("mediocer", "so-so")]
    assert run.evaluate(rows)["accuracy_alone"] == {"network": 1, "linear": 1}


def test_only_unspaced_text_gets_bigrams_and_each_moves_its_second_character():
    assert not len(untrained()[0].lexicon.bigrams)
    rows = [("很好看", "a"), ("很好", "a"), ("不好看", "b"), ("差", "b")]
    setup, config, _ = untrained(rows, min_count=1)
    known = [key_of(("很", "好")), key_of(("好", "看"))]
    assert sorted(setup.lexicon.bigrams) == sorted(known)
    embedding = setup.task.model.embedding
    tokens, _ = Featurizer(setup.lexicon, config.text)(tf.constant(["不很好看", "很", "好", ""]))
    features = setup.task.features.of(tokens)
    before = in_sequence(embedding.words(features, False), False)
    embedding.bigrams.assign(np.ones(embedding.bigrams.shape))
    moved = in_sequence(embedding.words(features, False), False) - before
    assert_same(moved[..., 0], [[0, 0, 1, 1], *[[0] * 4] * 3])
