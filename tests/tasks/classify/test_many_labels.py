"""The sparse linear path, in which an n-gram has weights for only a few labels."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from tests.helpers import (
    ODD_TEXTS,
    assert_identical_arrays,
    assert_same,
    best_arrays,
    make_rows,
    probabilities,
    signal_during_step,
    train_tiny,
    untrained,
)
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.export.loading import LoadedExport
from tfgcnn.settings.model_flags import MOST_DENSE_LABELS
from tfgcnn.tasks.classify import label_counts, lexicons
from tfgcnn.tasks.classify.features.ngram_counts import Counts
from tfgcnn.tasks.classify.warm_start import weight_keys

slow = pytest.mark.slow


def named_rows(labels, each=4):
    return [(f"item w{n}x and f{n}y{k}", f"label {n}") for n in labels for k in range(each)]


def test_with_room_for_every_label_it_scores_as_the_dense_one(monkeypatch):
    monkeypatch.setattr(label_counts, "_BATCH", 16)
    monkeypatch.setattr(label_counts, "_MERGED_AT_ONCE", 100)
    (dense, config, _), (sparse, _, _) = (untrained(labels_per_ngram=n) for n in (0, 3))
    keys, table = weight_keys(sparse.lexicon, 3), np.zeros(dense.task.model.linear.table.shape)
    assert len(keys) < table.size
    table.flat[keys] = np.random.default_rng(0).normal(size=len(keys))
    dense.task.model.linear.table.assign(table)
    sparse.task.model.linear.table.assign(table.flat[keys][:, None])
    tokens, _ = Featurizer(dense.lexicon, config.text)(tf.constant(ODD_TEXTS))
    ours, theirs = (x.task.model.scores(x.task.features.of(tokens)) for x in (sparse, dense))
    for path in ("margins", "naive_bayes"):
        np.testing.assert_allclose(ours[path], theirs[path], rtol=1e-4, atol=1e-4)


def test_ngrams_that_would_crowd_a_dense_table_get_a_sparse_one(monkeypatch):
    rows = named_rows(range(40))
    roomy = untrained(rows)[0].lexicon
    monkeypatch.setattr(lexicons, "_FEWEST_NGRAMS", 1)
    for share, is_sparse in ((0.95, False), (0.2, True)):
        room = int(share * len(roomy.ngrams))
        monkeypatch.setattr(lexicons, "_NGRAM_CELLS", 40 * room)
        lexicon = untrained(rows)[0].lexicon
        assert bool(len(lexicon.bounds)) == is_sparse
        assert len(lexicon.ngrams) == (len(roomy.ngrams) if is_sparse else room)
    assert np.diff(lexicon.bounds).max() <= 8


@given(st.dictionaries(st.integers(0, 59), st.integers(1, 9)), st.integers(1, 4))
def test_an_ngram_keeps_the_labels_that_stand_clear_of_those_left_out(counts, most):
    keys = np.array(sorted(counts), np.int64)
    kept = label_counts.truncated(Counts(keys, np.array([counts[x] for x in keys], float)), 6, most)
    expected = {}
    for ngram in range(10):
        own = sorted((x for x in counts if x // 6 == ngram), key=lambda x: -counts[x])
        floor = counts[own[most]] if len(own) > most else 0
        clear = (x for x in own[:most] if counts[x] >= 1.5 * floor)
        expected |= {x: np.log((counts[x] + 0.02) / (floor + 0.02)) for x in clear}
    assert kept.keys.tolist() == sorted(expected)
    assert_same(np.log1p(kept.counts / 0.02), [expected[x] for x in sorted(expected)])


def test_many_labels_get_the_sparse_form_whose_size_follows_the_data():
    sizes = []
    for labels in (MOST_DENSE_LABELS + 1, 4 * MOST_DENSE_LABELS):
        setup = untrained(named_rows(range(labels), 1))[0]
        sizes.append(np.prod(setup.task.model.linear.table.shape) / labels)
    assert sizes[1] < 1.2 * sizes[0] < 100


def test_the_sparse_form_factorises_a_wide_networks_output():
    wide = {"filter_sizes": (3,), "num_filters": 100}
    dense, sparse = (untrained(labels_per_ngram=n, **wide)[0].task.model for n in (0, 2))
    assert (dense.head.kernel.shape, sparse.head.kernel.shape) == ((100, 3), (64, 3))


def test_the_first_fit_knows_nothing_of_the_validation_rows_labels():
    flags = {"refit": True, "valid_fraction": 0.25, "min_count": 1}
    setup = untrained(named_rows(range(20)), labels_per_ngram=2, **flags)[0]
    first, model = setup.lexicon, setup.task.model
    unseen = np.repeat(first.shares == 0, np.diff(first.bounds))
    assert unseen.any() and (first.labels[unseen] == -1).all()
    assert not model.linear.log_counts.numpy()[first.labels < 0].any()
    second = setup.refit().lexicon
    assert (second.labels[unseen] >= 0).all() and model.linear.log_counts.numpy()[unseen].all()


@slow
def test_a_run_resumes_exports_and_hands_its_labels_on(monkeypatch):
    old, new = named_rows(range(300)), named_rows(range(290, 310))
    flags = {"refit": True, "refit_from_scratch": False, "valid_fraction": 0.25, "batch_size": 64}
    flags["num_filters"] = 80
    run = train_tiny("run", old, **flags)
    texts, labels = zip(*named_rows(range(310), 1), strict=True)
    assert [one["label"] for one in run.predict(texts[:300], top_k=1)] == list(labels[:300])
    assert_same(probabilities(run, ODD_TEXTS, batch_size=1), probabilities(run, ODD_TEXTS))
    small = LoadedExport(run.export("small", quantize=True))
    assert small("serving_default", {"text": [texts[7]]})["label"] == [b"label 7"]
    signal_during_step(monkeypatch, 9)
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny("parts", old, **flags)
    train_tiny("parts", old, resume=True, **flags)
    assert_identical_arrays(best_arrays("parts/refit"), best_arrays("run/refit"))
    flags = {"num_filters": 80, "valid_fraction": 0, "learning_rate": 1e-4}
    later = train_tiny("later", new, init_from="run", **flags)
    assert later.evaluate(list(zip(texts, labels, strict=True)))["accuracy"] > 0.95


@slow
def test_replicas_and_parts_train_the_same_sparse_weights():
    train_tiny("one", labels_per_ngram=2)
    train_tiny("more", labels_per_ngram=2, replicas=2, accumulate_steps=2)
    one, more = best_arrays("one"), best_arrays("more")
    assert np.abs(one["linear.table"]).max() > 0.01
    assert_same(more["linear.table"], one["linear.table"])


@slow
def test_several_labels_a_row_can_be_sparse_too():
    rows = [(text, [label, "any"]) for text, label in make_rows()]
    run = train_tiny("run", rows, target="multi_label", labels_per_ngram=2, epochs=6)
    assert set(run.predict(["a great film"])[0]["labels"]) == {"good", "any"}
