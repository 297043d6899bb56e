"""`pretrain` and `embed`, with a stand-in for the transformer."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import (
    ODD_TEXTS,
    as_flags,
    assert_identical_arrays,
    assert_same,
    fit,
    last_checkpoint,
    signal_during_step,
    slow_but,
    untrained,
    write_csv,
)
from tests.jobs import assert_same_results
from tests.teacher.helpers import TOPIC, StandIn, standing_in, weather, write_lines, write_model
from tfgcnn.runs.encoder_file import PIECES, EncoderFile
from tfgcnn.teacher import corpus

SMALL = {"embedding_dim": 12, "num_filters": 8, "batch_size": 32, "precision": "float32"}
SMALL |= {"learning_rate": 0.02}
SECRETS = ["my password is zebrafish7", *["my password is zebrafish7"] * 3]
SECRETS += ["Re: my password is zebrafish7 -- sent from my phone"]
SECRETS += ["call 5550123456 now", "or 5550123456 later"]
CORPUS = [*(text for text, _ in weather(400, 3)), *SECRETS]
FEW, UNSEEN = weather(30, 0, slice(2)), weather(45, 1, slice(2, None))


@pytest.fixture(scope="session")
def encoder(shared_run, shared):
    def train(run_dir):
        with standing_in():
            teacher = shared("stand-in", write_model)
            return tfgcnn.pretrain(CORPUS, teacher=teacher, run_dir=run_dir, epochs=8, **SMALL)

    return shared_run("encoder", train)


@pytest.fixture
def command(stand_in):
    paths = {"train_data": write_lines("corpus.txt", CORPUS), "teacher": write_model(Path("model"))}
    return {**SMALL, **paths, "task": "encoder", "epochs": 2}


def test_an_encoder_gives_its_teachers_vectors(encoder):
    texts = [text for text, _ in weather(60, 9)]
    vectors = encoder.embed(texts)
    assert vectors.dtype == np.float32 and vectors.shape == (60, 16)
    assert_same(np.linalg.norm(vectors, axis=1), 1)
    cosine = np.mean(np.sum(vectors * StandIn()(texts), axis=1))
    assert cosine > 0.9 and encoder.metrics["valid"]["cosine"] == pytest.approx(cosine, abs=0.05)
    assert "cosine to the teacher" in (encoder.run_dir / "report.html").read_text()


def test_a_vector_is_the_same_alone_in_a_batch_and_from_the_export(encoder):
    together = encoder.embed(ODD_TEXTS)
    assert_same(np.concatenate([encoder.embed([text]) for text in ODD_TEXTS]), together)
    assert_same(tfgcnn.load(encoder.run_dir / "export").embed(ODD_TEXTS), together)
    assert encoder.embed([]).shape == (0, 16)


def test_an_encoder_stores_no_word_of_one_text_and_no_long_number(encoder):
    stored = EncoderFile.read(encoder.run_dir / "encoder.npz")
    assert set(TOPIC) <= set(stored.words)
    assert not any("zebra" in piece or "555" in piece for piece in (*stored.words, *stored.endings))


@pytest.mark.parametrize("model", slow_but(["gate_cnn"], ["gate_cnn", "text_cnn", "lstm"]))
def test_a_classifier_knows_the_encoders_words_and_so_does_its_onnx_file(encoder, model):
    run = tfgcnn.train(FEW, init_from=encoder.run_dir, model=model, run_dir="run", refit=False)
    assert run.evaluate(UNSEEN)["accuracy_alone"]["network"] > 0.8  # Chance is a third.
    texts = [*ODD_TEXTS, "frostier sogginess", *dict(UNSEEN)]
    file = tfgcnn.load(run.export(format="onnx"))
    assert_same_results(file.predict(texts), run.predict(texts))
    if model == "gate_cnn":  # Its vectors are int8, which a .keras file must keep too.
        run.keras_model().save("model.keras")
        saved = keras.saving.load_model("model.keras")
        assert_same(saved(tf.constant(texts)), run.predict_proba(texts))
    vectors, labels = run.embed([*dict(UNSEEN)]), np.array([label for _, label in UNSEEN])
    nearest = (vectors @ vectors.T - 2 * np.eye(len(labels))).argmax(axis=1)
    assert np.mean(labels[nearest] == labels) > 0.9
    with pytest.raises(tfgcnn.UserError, match="is an export, which cannot give vectors"):
        file.embed(texts)


def test_a_classifier_takes_the_layers_only_if_they_fit(encoder):
    stored = EncoderFile.read(encoder.run_dir / "encoder.npz")
    start = {"init_from": encoder.run_dir, "filter_sizes": "3"}
    for filters, is_taken in ((8, True), (9, False)):
        model = untrained(FEW, **start, num_filters=filters)[0].task.model
        [[layer, _]] = model.network.branches
        kernel = layer.convolution.kernel.numpy()
        assert np.array_equal(kernel, stored.layers["branch0.layer0.kernel"]) == is_taken
        vectors = stored.steps * stored.scales
        np.testing.assert_allclose(model.embedding.pieces, vectors, atol=abs(vectors).max() / 200)
    with pytest.raises(tfgcnn.UserError, match=r"embedding_dim=20 does not fit .*embedding_dim=12"):
        untrained(FEW, **start, embedding_dim=20)


def test_embed_writes_an_array_parquet_or_json(encoder, cli):
    rows = [("icy plot", "a"), ("", "b"), ("so warm", "c")]
    expected, run = encoder.embed([text for text, _ in rows]), f"--run_dir={encoder.run_dir}"
    write_csv(Path("texts.csv"), rows, ("text", "id"))
    for name in ("out.npy", "out.parquet"):
        assert cli("embed", run, "--input=texts.csv", f"--output={name}").status == 0
    assert_same(np.load("out.npy"), expected)
    table = pd.read_parquet("out.parquet")
    assert table["id"].tolist() == ["a", "b", "c"] and table["vector"][0].dtype == np.float32
    assert_same(np.stack(table["vector"]), expected)
    lines = cli("embed", run, stdin=b"icy plot\n\nso warm\n").out.splitlines()
    assert_same([json.loads(line)["vector"] for line in lines], expected)
    assert cli("embed", run, "--output=none.npy").status == 0
    assert np.load("none.npy").shape == (0, 16)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("embed --output=out.csv", "Use .npy, .parquet or .jsonl"),
        ("predict", "Use embed"),
        ("evaluate --test_data=texts.txt", "measured against its teacher"),
        ("export --quantize", "--quantize does not apply to --task=encoder"),
        ("export --format=onnx", "needs a run trained with --task=classify"),
    ],
)
def test_what_an_encoder_cannot_do_is_refused(encoder, cli, arguments, message):
    write_lines("texts.txt", ["icy"])
    done = cli(*arguments.split(), f"--run_dir={encoder.run_dir}")
    assert done.status == 1 and message in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "pretrain has no sample"),
        ("--train_data=one.txt --target=number", "--target does not apply to pretrain"),
        ("--train_data=one.txt --tokens=subword", "--tokens=subword is for"),
        ("--train_data=one.txt --teacher=model", "too few words are in enough different texts"),
    ],
)
def test_pretrain_refuses_what_it_cannot_learn_from(stand_in, cli, arguments, message):
    write_lines("one.txt", ["one text"] * 30)
    done = cli("pretrain", *arguments.split())
    assert done.status == 1 and message in done.err


def test_a_stopped_run_embeds_no_text_twice_and_ends_as_an_unbroken_one(
    command, stand_in, monkeypatch
):
    monkeypatch.setattr(corpus, "CHUNK", 100)
    stand_in.stop_after = 150
    with pytest.raises(KeyboardInterrupt):
        tfgcnn.train(run_dir="run", **command)
    stand_in.stop_after = None
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        signal_during_step(patch, 7)
        tfgcnn.train(run_dir="run", resume=True)
    assert len(stand_in.encoded) == len(set(stand_in.encoded)) > len(set(CORPUS))
    stand_in.jobs.clear()
    fit(run_dir="run", resume=True)
    assert not stand_in.jobs
    fit(run_dir="unbroken", **command)
    assert_identical_arrays(last_checkpoint("run").arrays, last_checkpoint("unbroken").arrays)
    with pytest.raises(tfgcnn.UserError, match="it is not the run's teacher"):
        fit(run_dir="run", resume=True, teacher=write_model(Path("other"), seed=1))
    stand_in.jobs.clear()
    fit(run_dir="run", resume=True)
    assert not stand_in.jobs


@pytest.mark.slow
def test_replicas_learn_the_same_encoder(command):
    for name, replicas in (("one", 1), ("three", 3)):
        fit(run_dir=name, replicas=replicas, **{**command, "optimizer": "sgd"})
    assert_same(*(last_checkpoint(name).arrays[PIECES] for name in ("one", "three")))


@pytest.mark.slow
def test_the_command_takes_a_table_and_test_data_and_says_what_comes_next(command, cli):
    write_csv(Path("corpus.csv"), enumerate(CORPUS), ("id", "body"))
    write_csv(Path("test.csv"), enumerate(dict(UNSEEN)), ("id", "body"))
    del command["task"]
    command |= {"train_data": "corpus.csv", "test_data": "test.csv", "text_column": "body"}
    done = cli("pretrain", "--run_dir=run", *as_flags(command))
    assert done.status == 0, done.err
    assert "Test:       cosine to the teacher 0." in done.out and "--init_from=run" in done.out
