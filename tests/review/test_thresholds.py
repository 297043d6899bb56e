"""--target_precision and --reject_label."""

import functools
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import tfgcnn
from tests.helpers import CUES, as_flags, make_rows, scanned, tiny, train_tiny, write_csv
from tests.jobs import assert_same_results, make_tagged, mixed_rows
from tfgcnn.data.scanning import text_key
from tfgcnn.export.validation import untrained_rows
from tfgcnn.inference.onnx_model import OnnxModel
from tfgcnn.inference.thresholds import NEVER, scope_scores
from tfgcnn.review.thresholds import Answers, against_out_of_scope, for_precision
from tfgcnn.server.served_classifier import ServedClassifier


def labels(run, rows, **flags):
    return [result["label"] for result in run.predict([text for text, _ in rows], **flags)]


def precision(given, rows):
    return np.mean([ours == label for ours, (_, label) in zip(given, rows, strict=True) if ours])


def answers_of(chances, right, names=0):
    return Answers(np.arange(len(chances)), np.zeros(len(chances), int) + names, chances, right)


def test_a_threshold_keeps_its_promise_on_new_rows_and_gives_up_little():
    """An answer of probability p is right that often, so above t the precision is (1 + t) / 2."""
    generator, found = np.random.RandomState(0), []
    for _ in range(100):
        chances = generator.uniform(0.5, 1, 2000)
        answers = answers_of(chances, generator.rand(2000) < chances)
        found.append(for_precision(answers, 2000, ["a"], 0.9, False).thresholds.overall)
    assert np.mean(np.array(found) >= 0.8) >= 0.95 and np.median(found) < 0.87


def test_it_says_whether_the_rows_are_too_few_or_the_target_too_high():
    def choose(count, right=(True,)):
        answers = answers_of(np.linspace(1, 0.5, count), np.resize(right, count))
        return for_precision(answers, count, ["a"], 0.95, False)

    assert choose(89).thresholds is None and "it takes 90 right answers" in choose(89).note
    assert choose(90).figures["coverage"] == 1 and not choose(90).note
    assert choose(1000, [False, True]).note.startswith("No threshold reaches")


def test_each_label_gets_its_own_threshold():
    chances, names = np.tile(np.linspace(0.99, 0.5, 400), 3), np.repeat([0, 1, 2], 400)
    right = (names == 0) | (names == 1) & (chances > 0.75) | (names == 2) & (chances < 0.6)
    answers = answers_of(chances, right, names).where((names < 2) | (np.arange(1200) % 40 == 0))
    thresholds, figures, note = for_precision(answers, 810, "abcd", 0.9, True)
    easy, half, hopeless, unseen = thresholds.by_label
    assert easy < 0.5 and 0.72 < half < 0.76 and hopeless == NEVER and unseen < 1
    assert [own["assured"] for own in figures["per_label"].values()] == [True, True, False, False]
    assert "for 2 labels: 'c', 'd'" in note and "even that: 'c'" in note


def test_a_small_label_that_is_always_right_is_given_when_no_overall_threshold_exists():
    names = np.repeat([0, 1, 2], [100, 10, 400])
    answers = answers_of(np.where(names == 2, 0.99, 0.7), names < 2, names)
    large, small, *others = for_precision(answers, 510, "abcd", 0.9, True).thresholds.by_label
    assert large <= 0.7 and small <= 0.7 and others == [NEVER, NEVER]


def test_compare_leaves_out_what_either_model_rejects(careful, run):
    rows = mixed_rows(50, 1)
    assert careful.compare(run, rows)["count"] == run.compare(careful, rows)["count"] == 40


def test_the_scope_threshold_parts_the_rows_or_else_keeps_95_percent():
    tops = np.r_[np.linspace(0.34, 0.5, 20), np.linspace(0.8, 0.99, 100)]
    chances = np.c_[tops, (1 - tops) / 2, (1 - tops) / 2].astype(np.float32)
    targets, scores = np.outer(tops > 0.6, [1, 0, 0]), scope_scores(chances)
    assert scores[19] < against_out_of_scope(chances, targets) < scores[20]
    assert np.mean(scores[20:] >= against_out_of_scope(chances[20:], targets[20:])) == 0.95


@pytest.mark.parametrize("labels", [2, 10, 40])
def test_the_scope_score_is_the_lead_over_the_ten_highest_logits(labels):
    from tfgcnn.tasks.classify import answers

    logits = np.random.RandomState(0).normal(0, 3, (5, labels))
    expected = logits.max(axis=1) - np.sort(logits)[:, -10:].mean(axis=1)
    chances = special.softmax(logits, axis=1).astype(np.float32)
    for scores in (scope_scores, answers.scope_scores):
        np.testing.assert_allclose(scores(chances), expected, atol=1e-5)


def test_training_learns_to_abstain_and_reaches_the_precision(careful):
    rows, test = mixed_rows(300, 1), careful.metrics["test"]
    given, inside = labels(careful, rows), np.array([label != "oos" for _, label in rows])
    assert careful.labels == list(CUES) and precision(given, rows) >= 0.9
    assert (test["count"], test["unseen_labels"], list(test["per_label"])) == (240, [], list(CUES))
    answered, chances = np.array([*map(bool, given)]), careful.predict_proba([x for x, _ in rows])
    assert test["out_of_scope"] == pytest.approx(
        {
            "count": 60,
            "auroc": roc_auc_score(inside, scope_scores(chances)),
            "probability_auroc": roc_auc_score(inside, chances.max(axis=1)),
            "rejected": 1 - answered[~inside].mean(),
            "in_scope_kept": answered[inside].mean(),
        },
        abs=1e-3,
    )
    assert test["out_of_scope"]["rejected"] > 0.9 and test["abstention"]["coverage"] > 0.7
    assert chances[~inside].max(axis=1).mean() < chances[inside].max(axis=1).mean() - 0.2
    assert None not in labels(careful, rows, threshold=0)
    assert labels(tfgcnn.load(careful.run_dir), rows) == given
    assert "For a precision of 0.9" in (careful.run_dir / "report.html").read_text("utf-8")


@pytest.mark.parametrize("per_label", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_both_kinds_of_export_hold_the_thresholds(careful, per_label):
    import tensorflow as tf

    rows, valid = mixed_rows(300, 1), mixed_rows(1500, 2)
    # Half of the answers "bad" are then wrong, however sure they are.
    valid = [(x, "good" if y == "bad" and n % 2 else y) for n, (x, y) in enumerate(valid)]
    texts, flags = [text for text, _ in rows], {"target_precision": 0.97, "per_label": True}
    flags = {**flags, "valid_data": valid} if per_label else {}
    file = careful.export("model.onnx", format="onnx", **flags)
    saved = careful.export("saved", **flags) if per_label else careful.run_dir / "export/1"
    expected = labels(opened := tfgcnn.load(file), rows)
    assert (expected == labels(careful, rows)) != per_label
    assert labels(tfgcnn.load(saved), rows) == expected
    raw = tf.saved_model.load(str(saved)).signatures["serving_default"](text=tf.constant(texts))
    assert [name.decode() or None for name in raw["label"].numpy()] == expected
    served = ServedClassifier(OnnxModel(file)).outputs(
        "serving_default", {"text": [x.encode() for x in texts]}
    )
    assert [name or None for name in served["label"]] == expected
    if per_label:
        given = labels(opened, valid)
        assert set(given) == {*CUES, None} - {"bad"}
        for name in CUES.keys() - {"bad"}:
            assert precision([x == name and x for x in given], valid) >= 0.97
    else:
        measured = {**careful.metrics["test"]}
        for name in ("out_of_scope", "abstention", "per_label", "interval", "count"):
            assert_same_results(opened.evaluate(rows)[name], measured[name], 100)


def test_evaluate_chooses_a_threshold_that_predict_takes(cli, run):
    rows = [row for row in mixed_rows(600, 3) if row[1] != "oos"]
    rows = [rows[number] for number in untrained_rows(run._model, scanned(rows))]
    path = write_csv(Path("test.csv"), rows)
    evaluate = functools.partial(cli, "evaluate", f"--run_dir={run.run_dir}", f"--test_data={path}")
    chosen = json.loads(evaluate("--target_precision=0.9", "--json").out)["target_precision"]
    given = labels(run, rows, threshold=chosen["threshold"])
    assert chosen["precision"] == precision(given, rows) > 0.9
    assert chosen["coverage"] == np.mean([*map(bool, given)]) < 1
    assert f"--threshold={chosen['threshold']} answers" in evaluate("--target_precision=0.9").out
    assert "too few rows to be sure" in evaluate("--target_precision=0.98", "--per_label").out
    assert "Too few rows" in evaluate("--target_precision=0.999").err


def test_any_run_can_be_measured_on_out_of_scope_rows(cli, run):
    rows = mixed_rows(100, 4)
    found, inside = run.evaluate(rows, reject_label="oos"), [x for x in rows if x[1] != "oos"]
    assert found.pop("out_of_scope")["rejected"] == 0
    assert_same_results(found, run.evaluate(inside))
    write_csv(Path("only.csv"), rows[::5])
    flags = f"--run_dir={run.run_dir}", "--test_data=only.csv", "--reject_label=oos"
    assert "100.0% of the 20 out of scope" in cli("evaluate", *flags, "--threshold=1").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --test_data=t.csv --reject_label=other", "no row with the label 'other'"),
        ("evaluate --test_data=t.csv --reject_label=good", "learned 'good' as a class"),
        ("evaluate --test_data=t.csv --per_label", "without --target_precision"),
        ("evaluate --test_data=t.csv --target_precision=95", "below 1"),
        ("export --output=out --target_precision=0.9 --threshold=0.5", "Leave one out"),
        ("export --output=out --target_precision=0.95", "Too few rows"),
        ("export --output=out --reject_label=oos", "--valid_data"),
    ],
)
def test_mistakes_are_named(cli, run, arguments, message):
    write_csv(Path("t.csv"), mixed_rows(30, 0))
    done = cli(*arguments.split(), f"--run_dir={run.run_dir}")
    assert done.status == 1 and message in done.err and not Path("out").exists()


@pytest.mark.slow
def test_a_cascade_chooses_again_and_a_resume_keeps_them(careful):
    rows = mixed_rows(300, 1)
    with pytest.raises(tfgcnn.UserError, match=r"cascade=True changes .*rows in memory"):
        careful.export("model.onnx", format="onnx", cascade=True)
    path = careful.export("model.onnx", format="onnx", cascade=True, valid_data=mixed_rows(600, 2))
    assert precision(labels(tfgcnn.load(path), rows), rows) >= 0.9
    shutil.copytree(careful.run_dir, "run")
    Path("run/metrics.json").unlink()
    again = tfgcnn.train(mixed_rows(1200, 0), test_data=rows, run_dir="run", resume=True)
    assert labels(again, rows) == labels(careful, rows)
    assert again.metrics["target_precision"] == careful.metrics["target_precision"]


@pytest.mark.slow
def test_several_labels_reach_a_precision_in_the_run_and_its_exports():
    generator = random.Random(0)
    rows = [(x, [*y, "good"] if generator.random() < 0.1 else y) for x, y in make_tagged(1500)]
    flags = {"target": "multi_label", "valid_fraction": 0.4, "target_precision": 0.8}
    run = train_tiny("run", write_csv(Path("a.csv"), [(x, "|".join(y)) for x, y in rows]), **flags)
    chosen, own = run.metrics["target_precision"], run.metrics["valid"]["per_label"]
    assert [x["threshold"] for x in own.values()] == [chosen["threshold"]] * 3
    for name, kind in ("m.onnx", "onnx"), ("saved", "saved_model"):
        export = tfgcnn.load(run.export(name, format=kind, target_precision=0.95, per_label=True))
        found = export.evaluate(rows)["per_label"]
        assert min(x["precision"] for x in found.values()) >= 0.95
        assert found["good"]["threshold"] > chosen["threshold"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [{"class_weight": "balanced"}, {"labels_per_ngram": 2}, {"folds": 2}]
)
def test_rejecting_works_with_other_flags(flags):
    run = train_tiny("run", mixed_rows(600, 0), reject_label="oos", epochs=4, **flags)
    assert run.evaluate(mixed_rows(200, 1))["out_of_scope"]["rejected"] > 0.9


def test_a_run_that_misses_its_precision_is_kept_and_exports_only_what_is_then_chosen(cli):
    write_csv(Path("a.csv"), make_rows(300))
    train = "--train_data=a.csv", "--run_dir=run", "--target_precision=0.95"
    failed = cli(*train, *as_flags(tiny(max_steps=30)))
    best = json.loads(Path("run/metrics.json").read_text())["target_precision"]["within_reach"]
    assert failed.status == 1 and f"within reach is {best}" in failed.err and 0.5 < best < 0.95
    for more in ([], ["--format=onnx"], [f"--target_precision={best + 0.001}"]):
        refused = cli("export", "--run_dir=run", *more)
        assert refused.status == 1 and f"within reach is {best}" in refused.err
    assert not [*Path("run").glob("export/*"), *Path("run").glob("*.onnx")]
    assert cli("export", "--run_dir=run", f"--target_precision={best}", "--format=onnx").status == 0


@pytest.mark.slow
def test_a_run_with_no_validation_rows_misses_its_precision_also_when_it_is_resumed():
    for flags in ({}, {"resume": True}):
        with pytest.raises(tfgcnn.UserError, match="no threshold and no export"):
            train_tiny("run", make_rows(30), target_precision=0.9, max_steps=2, **flags)
    assert not Path("run/export").exists()
    assert tfgcnn.load("run").export(threshold=0).is_dir()


def test_a_threshold_is_never_chosen_on_training_rows_or_their_near_copies(run, train_csv):
    trained = [
        row for row in make_rows() if text_key(row[0]) in run._model.lexicon.texts and row[0][40:]
    ]
    copies = [(f"Re: {text}", label) for text, label in trained]
    with pytest.raises(tfgcnn.UserError, match="trained on every row"):
        run.export("out", target_precision=0.5, valid_data=trained + copies)
    fresh = make_rows(90, seed=7)
    counts = [
        run.evaluate(rows, target_precision=0.5)["target_precision"]["count"]
        for rows in (fresh, trained + copies + fresh)
    ]
    assert 60 < counts[1] <= counts[0] + 2 and not Path("out").exists()


@pytest.mark.slow
def test_training_chooses_no_threshold_on_training_rows():
    with pytest.raises(tfgcnn.UserError, match="no validation rows"):
        train_tiny("run", valid_data=make_rows(), target_precision=0.5, max_steps=2)
