"""Calibration, abstention and balanced classes."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import assert_same, make_rows, probabilities, train_tiny
from tests.jobs import assert_same_metrics
from tfgcnn.api.result_columns import rankable
from tfgcnn.inference import confidence
from tfgcnn.inference.targets import OneLabel
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.tasks.classify import answers
from tfgcnn.tasks.classify.calibration import fit_path_weights


def drawn(logits, random):
    return np.argmax(logits + random.gumbel(size=logits.shape), axis=1)


def test_the_fit_finds_the_true_weights_and_ignores_a_useless_path():
    random = np.random.default_rng(0)
    scores = dict(zip(("convolutions", "a", "b"), random.normal(size=(3, 9000, 3)), strict=True))
    labels = drawn(0.4 * scores["convolutions"] + 0.8 * scores["a"], random)
    fitted = fit_path_weights(
        scores, np.eye(labels.max() + 1)[labels], np.ones(9000), dict.fromkeys(scores, 1.0)
    )
    assert fitted == pytest.approx({"convolutions": 0.4, "a": 0.8, "b": 0}, abs=0.05)


def test_a_split_with_no_mistake_does_not_give_certainty():
    scores = {"convolutions": np.eye(2)[[0, 1] * 10]}
    fitted = fit_path_weights(scores, np.eye(2)[[0, 1] * 10], np.ones(20), {"convolutions": 1.0})
    assert 0.9 < 1 / (1 + np.exp(-fitted["convolutions"])) < 0.99


def confidence_metrics(chances, right, threshold):
    ones, right = np.ones(len(right), bool), right.astype(bool)
    thresholds = Thresholds(threshold)
    kept = ~OneLabel([], thresholds).abstains(0, chances, ones)
    return confidence.metrics(confidence.Answers(ones, right, kept, chances, ones), thresholds)


def test_calibration_error_uses_ten_bins_of_equal_mass():
    confidences = np.linspace(0.5, 0.99, 20).astype(np.float32)
    right = np.array([0, 1] * 5 + [1] * 10, float)
    found = confidence_metrics(confidences[::-1], right[::-1], 0.9)
    assert_same(
        found["calibration_error"], np.abs((confidences - right).reshape(10, 2).mean(1)).mean()
    )
    curve = found["coverage_curve"]
    assert_same([point["coverage"] for point in curve], np.arange(10, 0, -1) / 10)
    assert [point["accuracy"] for point in curve[::5]] == [0.75, 1]
    assert found["abstention"] == {"threshold": 0.9, "coverage": 0.2, "accuracy": 1}


def test_tied_answers_are_calibrated_and_answered_together():
    found = confidence_metrics(np.full(40, 0.75, np.float32), np.array([0.0, 1, 1, 1] * 10), 0.8)
    assert found["calibration_error"] == 0
    assert {point["coverage"] for point in found["coverage_curve"]} == {1}
    assert found["abstention"] == {"threshold": 0.8, "coverage": 0, "accuracy": None}


@pytest.mark.slow
def test_noisy_validation_labels_raise_the_temperature_and_change_no_answer():
    valid = [(t, "good" if n % 2 else y) for n, (t, y) in enumerate(make_rows(90, seed=1))]
    flags = {"valid_data": valid, "linear_path": False, "epochs": 6, "eval_every": 999}
    raw, fitted = (train_tiny(str(on), calibrate=on, **flags) for on in (False, True))
    before, after = raw.metrics["valid"], fitted.metrics["valid"]
    assert after["accuracy"] == before["accuracy"]
    assert after["loss"] < before["loss"] - 0.05
    assert_same_metrics(tfgcnn.load("True").evaluate(valid), after)


def test_a_threshold_abstains_alike_in_predict_evaluate_and_the_export(run, cli, tmp_path):
    texts = ["great", "zzz"]
    sure, unsure = probabilities(run, texts).max(axis=1)
    flags = f"--run_dir={run.run_dir}", f"--threshold={(sure + unsure) / 2}"
    stdin = "\n".join(texts).encode()
    lines = cli("predict", *flags, "--json", stdin=stdin).out.splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["good", None]
    plain = cli("predict", *flags, stdin=stdin)
    assert plain.out.splitlines()[1] == f"\t{unsure:.4f}"
    assert "no label to 1 of 2 texts" in plain.err

    (tmp_path / "test.csv").write_text("text,label\ngreat,good\nzzz,never\n")
    table = cli("evaluate", *flags, "--test_data=test.csv").out
    assert "answers 50.0%, with accuracy 1.0000" in table
    assert "100.0%    0.5000" in table

    cli("export", *flags, "--output=model")
    loaded = tf.saved_model.load("model/1")
    answers = loaded.signatures["serving_default"](text=tf.constant(texts))
    assert answers["label"].numpy().tolist() == [b"good", b""]


@pytest.mark.slow
def test_a_runs_own_threshold_is_the_default():
    run = train_tiny("run", threshold=1, max_steps=1)
    assert run.metrics["valid"]["abstention"]["coverage"] == 0
    assert run.predict(["zzz"])[0]["label"] is None
    assert run.predict(["zzz"], threshold=0)[0]["label"] in run.labels
    loaded = tf.saved_model.load("run/export/1")
    assert loaded.signatures["serving_default"](text=tf.constant(["zzz"]))["label"] == [b""]


@pytest.mark.slow
def test_balanced_classes_give_a_doubtful_text_to_the_rare_label():
    rows = [("maybe", "common")] * 36 + [("maybe", "rare")] * 8 + [("sure", "common")] * 156
    flags = {"valid_fraction": 0, "epochs": 8}
    for class_weight, right in (("none", 0), ("balanced", 1)):
        run = train_tiny(class_weight, rows, class_weight=class_weight, **flags)
        metrics = run.evaluate([("maybe", "rare")])
        assert metrics["accuracy"] == metrics["accuracy_alone"]["network"] == right


def test_answers_that_float32_calls_certain_can_be_ranked_and_cut_by_a_typed_threshold():
    target = OneLabel(list("abc"))
    values = answers.values_of(target, tf.constant([[gap, 0.0, 0.0] for gap in range(18, 28)]))
    assert len(set(values.numpy()[:, 0])) <= 2
    chances = np.array([result["probability"] for result in target.results(values.numpy(), None)])
    np.testing.assert_allclose(1 - chances, 2 * np.exp(-np.arange(18, 28)), rtol=1e-3)
    assert len({rankable(chance) for chance in chances}) == 10
    for point in confidence_metrics(chances, np.ones(10), 0)["coverage_curve"]:
        typed = float(str(point["rounded_threshold"]))
        exported = answers.served(target.under(typed), values)["label"].numpy() != b""
        results = target.under(typed).results(values.numpy(), None)
        predicted = [result["label"] is not None for result in results]
        assert exported.mean() == np.mean(predicted) == point["coverage"]
