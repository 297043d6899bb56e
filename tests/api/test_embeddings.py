from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import (
    STARTS,
    UNSEEN_CUES,
    assert_same,
    best_arrays,
    signal_during_step,
    train_tiny,
    untrained,
    write_vectors,
)
from tfgcnn.api.inherit import new_config


@pytest.mark.slow
def test_a_word_that_only_the_vectors_know_helps_in_the_export_without_the_file():
    flags = {"tune_embeddings": False, "linear_path": False, "epochs": 8, "patience": 0}
    run = train_tiny("run", embeddings=write_vectors("v.txt"), **flags)
    Path("v.txt").unlink()
    texts = [f"the film was {word}" for word in UNSEEN_CUES.values()]
    loaded = tf.saved_model.load("run/export/1")
    labels = loaded.signatures["serving_default"](text=tf.constant(texts))["label"].numpy()
    assert [label.decode() for label in labels] == list(UNSEEN_CUES)
    assert [name for name in best_arrays("run") if "embedding" in name] == ["embedding.pieces"]
    assert train_tiny("run", resume=True, **flags).predict(texts) == run.predict(texts)


@pytest.mark.slow
def test_tuning_adds_a_correction_and_leaves_the_pretrained_rows(trained, flags_of):
    run, (before, _, _) = trained("embeddings"), untrained(**flags_of("embeddings"))
    after = best_arrays(run.run_dir)
    assert_same(after["embedding.pieces"], before.task.model.embedding.pieces.numpy())
    assert not before.task.model.embedding.table.numpy().any()
    assert np.abs(after["embedding.table"]).max() > 0.01
    assert run.metrics["embeddings"] == {"coverage": 1}


def test_the_vectors_bring_their_size_unless_one_is_typed(flags_of):
    flags = flags_of("embeddings")
    assert new_config(flags).model.embedding_dim == 6
    assert new_config({**flags, "embedding_dim": 9}).model.embedding_dim == 9


@pytest.mark.slow
def test_a_warm_start_slows_learning_unless_a_flag_says_otherwise(flags_of):
    def settings(**flags):
        flat = new_config(flags).flat()
        return flat["subwords"], flat["embedding_rate"], flat["learning_rate"]

    assert settings() == (True, 3, 0.01)
    assert settings(**flags_of("embeddings")) == (False, 0.1, 0.005)
    assert settings(**flags_of("init_from")) == (False, 0.5, 0.002)
    typed = {"subwords": True, "embedding_rate": 2, "learning_rate": 0.1}
    for start in STARTS:
        assert settings(**flags_of(start), **typed) == (True, 2, 0.1)


@pytest.mark.slow
def test_a_run_resumes_only_with_the_vectors_that_it_started_from(monkeypatch):
    signal_during_step(monkeypatch, 2)
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny("run", embeddings=write_vectors("v.txt"), linear_path=False)
    Path("v.txt").write_text(Path("v.txt").read_text().replace(" 0.9", " 0.5"))
    with pytest.raises(tfgcnn.UserError, match="not those that the run started from"):
        train_tiny("run", resume=True)


def test_a_missing_file_is_refused_before_a_folder_is_made():
    with pytest.raises(tfgcnn.UserError, match=r"absent\.vec: no such file"):
        train_tiny("run", embeddings="absent.vec")
    assert not Path("run").exists()
