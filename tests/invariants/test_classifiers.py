"""The five rules under "What never changes an answer" in docs/architecture.md, for every model."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import (
    CLASSIFIERS,
    ODD_TEXTS,
    SHARED,
    STARTS,
    assert_identical_arrays,
    assert_same,
    fit,
    fit_tiny,
    last_checkpoint,
    make_rows,
    probabilities,
    scanned,
    signal_during_step,
    slow_but,
    train_tiny,
)
from tfgcnn.engine.training.step import TrainStep
from tfgcnn.engine.training.trainer import Trainer
from tfgcnn.settings.catalog import TASKS

ARCHITECTURES = [(name, 1) for name in (*CLASSIFIERS, *STARTS)]
ARCHITECTURES += [(name, 2) for name, model in TASKS["classify"].models.items() if model.stacks]


@pytest.fixture(params=slow_but([("gate_cnn", 1)], ARCHITECTURES), ids=str)
def form(request):
    return request.param


@pytest.fixture
def architecture(form, flags_of):
    name, layers = form
    return {**flags_of(name), "num_layers": layers}


def test_1_scores_are_the_same_alone_and_in_any_batch(any_classifier):
    run = any_classifier
    alone = np.concatenate([probabilities(run, [text]) for text in ODD_TEXTS])
    assert_same(probabilities(run, ODD_TEXTS), alone)
    assert_same(probabilities(run, ODD_TEXTS[::-1], batch_size=3), alone[::-1])


@pytest.mark.parametrize("optimizer", [pytest.param("sgd", marks=pytest.mark.slow), "adam"])
def test_2_replicas_do_not_change_the_weights(tmp_path, monkeypatch, architecture, optimizer):
    norms, trainers = [], []
    step, loop = TrainStep.__call__, Trainer.fit
    monkeypatch.setattr(TrainStep, "__call__", lambda *a: norms.append(r := step(*a)) or r)
    monkeypatch.setattr(Trainer, "fit", lambda *a: trainers.append(a[0]) or loop(*a))
    # 33 rows in batches of 8 leave a batch of one, so two of three replicas get nothing.
    flags = {"batch_size": 8, "valid_fraction": 0, "epochs": 2, "clip_norm": 0.01}
    flags |= {"optimizer": optimizer, "learning_rate": 0.003 if optimizer == "adam" else 1.0}
    flags |= {"weight_decay": 0.01, "l2_reg_lambda": 0.01, "max_norm": 1.0, **architecture}
    for replicas in (1, 3):
        fit_tiny(tmp_path / str(replicas), make_rows(33), replicas=replicas, **flags)

    one, three = last_checkpoint(tmp_path / "1"), last_checkpoint(tmp_path / "3")
    assert one.state["step"] == 10
    assert min(result.gradient_norm for result in norms) > 0.01, "clipping must be active"
    assert sorted(result.totals["count"] for result in norms) == [1] * 4 + [8] * 16
    for name in one.arrays:
        assert_same(three.arrays[name], one.arrays[name])
    for variable in trainers[1]._variables.values():
        first, *others = (copy.numpy() for copy in variable.values)
        assert len(others) == 2
        assert all(np.array_equal(first, other) for other in others)


def test_3_a_resumed_run_ends_with_the_same_bits(
    tmp_path, monkeypatch, train_csv, trained, flags_of, form
):
    name, layers = form
    flags = {**SHARED, **flags_of(name), "num_layers": layers}
    whole = trained(name) if layers == 1 else train_tiny(tmp_path / "whole", train_csv, **flags)
    signal_during_step(monkeypatch, 13, signal.SIGTERM)
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny(tmp_path / "parts", train_csv, **flags)
    assert last_checkpoint(tmp_path / "parts").state["step"] == 13
    parts = tfgcnn.train(run_dir=tmp_path / "parts", resume=True)

    assert_identical_arrays(
        last_checkpoint(parts.run_dir).arrays, last_checkpoint(whole.run_dir).arrays
    )
    assert parts.metrics["valid"] == whole.metrics["valid"]
    assert parts.metrics["train"]["best_step"] == whole.metrics["train"]["best_step"]


@pytest.mark.slow
def test_3_a_run_can_resume_on_more_replicas(tmp_path, monkeypatch, train_csv):
    flags = {"max_steps": 10, "learning_rate": 0.003}
    fit_tiny(tmp_path / "whole", train_csv, **flags)
    signal_during_step(monkeypatch, 4)
    with pytest.raises(tfgcnn.Interrupted):
        fit_tiny(tmp_path / "parts", train_csv, **flags)
    fit(run_dir=tmp_path / "parts", resume=True, replicas=2)
    whole, parts = last_checkpoint(tmp_path / "whole"), last_checkpoint(tmp_path / "parts")
    for name in whole.arrays:
        assert_same(parts.arrays[name], whole.arrays[name])


SERVE_WITH_TENSORFLOW_ALONE = """
import json, sys
sys.modules.update(keras=None, tfgcnn=None)  # Importing either now fails.
import tensorflow as tf
folders, texts = json.load(sys.stdin)
texts = [bytes.fromhex(text) for text in texts]
answers = []
for folder in folders:
    loaded = tf.saved_model.load(folder)
    serve = lambda texts: loaded.signatures["serving_default"](text=tf.constant(texts, tf.string))
    together = serve(texts)
    answers.append({
        "label": [label.decode() for label in together["label"].numpy()],
        "classes": [[name.decode() for name in row] for row in together["classes"].numpy()],
        "truncated": together["truncated"].numpy().tolist(),
        "together": together["probabilities"].numpy().tolist(),
        "alone": [serve([text])["probabilities"].numpy()[0].tolist() for text in texts],
        "empty": list(serve([])["probabilities"].shape),
    })
print(json.dumps(answers))
"""


@pytest.mark.slow
def test_4_the_export_answers_like_the_model_in_a_process_with_only_tensorflow(trained):
    runs = [trained(name) for name in (*CLASSIFIERS, *STARTS)]
    raw = [text.encode() for text in ODD_TEXTS] + [b"great \xff"]
    texts = [*ODD_TEXTS, "great \ufffd"]
    job = [[str(run.run_dir / "export/1") for run in runs], [text.hex() for text in raw]]
    done = subprocess.run(
        [sys.executable, "-c", SERVE_WITH_TENSORFLOW_ALONE],
        input=json.dumps(job),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for run, answer in zip(runs, json.loads(done.stdout), strict=True):
        assert_same(answer["together"], probabilities(run, texts))
        assert_same(answer["alone"], probabilities(run, texts))
        assert answer["label"] == [result["label"] for result in run.predict(texts)]
        assert answer["classes"] == [run.labels] * len(texts)
        assert answer["truncated"] == [len(text) > 2000 for text in texts]
        assert answer["empty"] == [0, 3]


def test_4_the_export_gives_the_loss_that_the_training_pipeline_measures(any_classifier):
    run = any_classifier
    texts = [text for text in ODD_TEXTS if text.strip()]
    exported = tf.saved_model.load(str(run.run_dir / "export/1"))
    chances = exported.signatures["serving_default"](text=tf.constant(texts))["probabilities"]
    loss = run.evaluate([(text, run.labels[0]) for text in texts])["loss"]
    assert_same(-np.log(chances.numpy()[:, 0]).mean(), loss)


@pytest.mark.parametrize("name", slow_but(["gate_cnn"], [*CLASSIFIERS, *STARTS]))
def test_5_evaluation_counts_each_example_once_at_any_batch_size(trained, name):
    run = trained(name)
    rows = make_rows(37, seed=1)
    rows[:5] = [(text, "good") for text, _ in rows[:5]]  # So that some answers are wrong.
    answers = run.predict([text for text, _ in rows])
    right = sum(answer["label"] == label for answer, (_, label) in zip(answers, rows, strict=True))
    reference = run.evaluate(rows)
    assert reference["count"] == 37
    assert reference["accuracy"] == right / 37 < 1

    replicated = tfgcnn.load(run.run_dir, replicas=3)._model
    found = [run.evaluate(rows, batch_size=size) for size in (1, 5)]
    found += [replicated.measure(replicated.batches_of(scanned(rows), size)) for size in (2, 36)]
    for metrics in found:  # The last two are as training validates.
        for figure in ("loss", "calibration_error"):
            assert_same(metrics[figure], reference[figure])
        curves = ([list(p.values()) for p in one["coverage_curve"]] for one in (metrics, reference))
        assert_same(*curves)
        rounded = dict.fromkeys(("loss", "calibration_error", "coverage_curve"))
        assert {**metrics, **rounded} == {**reference, **rounded}
