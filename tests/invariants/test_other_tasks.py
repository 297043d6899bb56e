"""Pairs, the other targets and the translators: the five rules, and what each adds."""

import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfgcnn
from tests.helpers import (
    ODD_TEXTS,
    assert_identical_arrays,
    assert_same,
    best_arrays,
    fit,
    last_checkpoint,
    make_rows,
    probabilities,
    signal_during_step,
    slow_but,
    train_tiny,
    write_csv,
)
from tests.jobs import (
    JOBS,
    WORTH,
    assert_same_results,
    inputs_for,
    make_numbers,
    make_pairs,
    make_tagged,
    make_translations,
    train_job,
)
from tfgcnn.api.driver import preparing, reading
from tfgcnn.api.held_out import read_for
from tfgcnn.api.request import Request
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.training.step import TrainStep
from tfgcnn.settings.data_flags import DataConfig

slow = pytest.mark.slow
TEXTS = [*ODD_TEXTS, "a b c", "é d d a b", "the noun3", "noun3"]


@pytest.fixture(params=slow_but(["pairs", "multi_label", "number", "gated_translator"], JOBS))
def job(request):
    return request.param


def scale_of(job):
    """A number's rounding is in proportion to the spread of the targets."""
    return np.std(list(WORTH.values())) if job == "number" else 1.0


def test_each_job_learns_and_shows_its_figures_in_tensorboard(trained_job, job):
    run = trained_job(job)
    figure = {"multi_label": "macro_f1", "number": "pearson"}.get(job, "accuracy")
    figure = "exact_match" if "translator" in job else figure
    assert run.evaluate(JOBS[job][0](60, seed=1))[figure] >= 0.85
    tags = set(EventAccumulator(str(run.run_dir / "tensorboard")).Reload().Tags()["tensors"])
    assert {"train/loss", f"valid/{figure}"} <= tags
    assert ("valid/samples" in tags) == ("translator" in job)


def test_1_results_are_the_same_alone_and_in_any_batch(trained_job, job):
    run, inputs = trained_job(job), inputs_for(job, TEXTS)
    alone = [run.predict([one])[0] for one in inputs]
    assert_same_results(run.predict(inputs), alone, scale_of(job))
    assert_same_results(run.predict(inputs[::-1], batch_size=3), alone[::-1], scale_of(job))
    assert run.predict([]) == []


@slow
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_2_replicas_do_not_change_the_weights(tmp_path, monkeypatch, job, optimizer):
    results, step = [], TrainStep.__call__
    monkeypatch.setattr(TrainStep, "__call__", lambda *a: results.append(r := step(*a)) or r)
    # 33 rows in batches of 8 leave a batch of one, so two of three replicas get nothing.
    flags = {"batch_size": 8, "valid_fraction": 0, "clip_norm": 0.01, "optimizer": optimizer}
    flags["learning_rate"] = 0.003 if optimizer == "adam" else 1.0
    for replicas in (1, 3):
        train_job(job, tmp_path / str(replicas), JOBS[job][0](33), fit, replicas=replicas, **flags)
    one, three = last_checkpoint(tmp_path / "1"), last_checkpoint(tmp_path / "3")
    assert one.state["step"] == 10
    assert min(result.gradient_norm for result in results) > 0.01, "clipping must be active"
    for name in one.arrays:
        assert_same(three.arrays[name], one.arrays[name])


@slow
def test_3_a_gradient_has_the_same_bits_every_time(tmp_path, job):
    def prepare(data, **flags):
        with reading(Request.of(train_data=data, **flags)) as read, preparing(read) as prepared:
            return prepared.fit.setup

    setup = train_job(job, tmp_path / "run", train=prepare)
    task, batches = setup.task, setup.batches["train"]
    variables = [weight.value for weight in task.model.trainable_weights]

    @tf.function(input_signature=[dict(batches.spec)], autograph=False)
    def gradients(batch):
        zero = tf.constant(0, tf.int64)
        with tf.GradientTape() as tape:
            tape.watch(variables)
            totals, _ = task.step(
                task.inputs(batch), {}, DropoutKey(zero, zero, tf.constant(0), rows)
            )
        return list(map(tf.convert_to_tensor, tape.gradient(totals["objective"], variables)))

    rows, batch = tf.constant(batches.size(0)), batches(0)
    assert len({b"".join(x.numpy().tobytes() for x in gradients(batch)) for _ in range(200)}) == 1


@slow
def test_3_a_resumed_run_ends_with_the_same_bits(tmp_path, monkeypatch, job):
    flags = {} if "translator" in job else {"refit": True}
    whole = train_job(job, tmp_path / "whole", **flags)
    signal_during_step(monkeypatch, 13, signal.SIGTERM)
    with pytest.raises(tfgcnn.Interrupted):
        train_job(job, tmp_path / "parts", **flags)
    parts = tfgcnn.train(JOBS[job][0](), run_dir=tmp_path / "parts", resume=True)
    assert_identical_arrays(*(last_checkpoint(run.run_dir).arrays for run in (parts, whole)))
    assert parts.metrics["valid"] == whole.metrics["valid"]
    inputs = inputs_for(job, TEXTS)
    assert tfgcnn.load(parts.run_dir).predict(inputs) == whole.predict(inputs)


SERVE_WITH_TENSORFLOW_ALONE = """
import json, sys
sys.modules.update(keras=None, tfgcnn=None)  # Importing either now fails.
import tensorflow as tf
answers = []
for folder, inputs in json.load(sys.stdin):
    loaded = tf.saved_model.load(folder)
    serve = loaded.signatures["serving_default"]
    empty = serve(**{name: tf.constant([], tf.string) for name in inputs})
    assert all(part.shape[0] == 0 for part in empty.values())
    serve(**{name: tf.constant([""]) for name in inputs})
    outputs = serve(**{name: tf.constant(texts) for name, texts in inputs.items()})
    answers.append({name: part.numpy().tolist() for name, part in outputs.items()})
print(json.dumps(answers, default=bytes.decode))
"""


@slow
def test_4_the_export_answers_as_predict_does_in_a_process_with_only_tensorflow(trained_job):
    seconds = {"text_pair": [second for _, second in inputs_for("pairs", TEXTS)]}
    orders = [
        [
            str(trained_job(job).run_dir / "export/1"),
            {"text": TEXTS, **(seconds if job == "pairs" else {})},
        ]
        for job in JOBS
    ]
    command = [sys.executable, "-c", SERVE_WITH_TENSORFLOW_ALONE]
    done = subprocess.run(command, input=json.dumps(orders), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for job, outputs in zip(JOBS, json.loads(done.stdout), strict=True):
        for row, result in enumerate(trained_job(job).predict(inputs_for(job, TEXTS))):
            served = {name: rows[row] for name, rows in outputs.items()}
            if "classes" in served:
                served["probabilities"] = dict(
                    zip(served["classes"], served["probabilities"], strict=True)
                )
            if "labels" in served:
                served["labels"] = list(filter(None, served["labels"]))
            result.pop("probability", None)
            assert_same_results({name: served[name] for name in result}, result, scale_of(job))


def test_4_the_export_gives_the_loss_that_the_training_pipeline_measures(trained_job, job):
    """`predict` runs the export's graph. `evaluate` has the tokens and the model of training."""
    run, texts = trained_job(job), [text for text in TEXTS if text.strip()]
    sides = {"text": texts, **({"text_pair": texts[::-1]} if job == "pairs" else {})}
    loaded = tf.saved_model.load(str(run.run_dir / "export/1"))
    served = loaded.signatures["serving_default"](**{n: tf.constant(x) for n, x in sides.items()})
    served = {name: part.numpy() for name, part in served.items()}
    if "translator" in job:
        outputs = [output.decode() for output in served["output"]]
        whole = np.flatnonzero(~served["hit_limit"] & (served["output"] != b""))
        metrics = run.evaluate([(texts[row], outputs[row]) for row in whole])
        assert len(whole) > 3
        assert_same(-served["log_probability"][whole].sum() / metrics["tokens"], metrics["loss"])
    elif job == "number":
        measured = run.evaluate([(text, -9999) for text in texts])["mae"]
        assert_same(served["value"].mean() + 9999, measured)
    elif job == "multi_label":
        measured = run.evaluate([(text, run.labels) for text in texts])["loss"]
        assert_same(-np.log(served["probabilities"]).mean(), measured)
    else:
        label = {run.labels[0]: 1.0} if job == "soft" else run.labels[0]
        measured = run.evaluate([(*row, label) for row in zip(*sides.values(), strict=True)])
        assert_same(-np.log(served["probabilities"][:, 0]).mean(), measured["loss"])


@slow
@pytest.mark.parametrize("job", JOBS)
def test_5_evaluation_counts_each_row_once_at_any_batch_size(trained_job, job):
    run, rows = trained_job(job), JOBS[job][0](37, seed=1)
    rows[:4] = [(*row[:-1], rows[-1][-1]) for row in rows[:4]]  # So that some answers are wrong.
    reference, replicated = run.evaluate(rows), tfgcnn.load(run.run_dir, replicas=3)
    assert reference["count"] == 37
    model = replicated._model
    data = read_for(model, rows, "test", DataConfig())
    as_in_training = [model.measure(model.batches_of(data, size)) for size in (2, 36)]
    for metrics in (run.evaluate(rows, batch_size=1), *as_in_training):
        for one in (metrics, reference):  # Near ties may fall either side of a bin's edge.
            one.pop("coverage_curve", None)
        assert_same_results(metrics, reference)


def test_pairs_are_cut_text_by_text_and_match_words_that_training_never_saw(trained_job):
    run, long = trained_job("pairs"), "the " * 500
    pairs = [(long, long), (long + "a", "a"), ("a", long + "a")]
    assert [result["truncated"] for result in run.predict(pairs)] == [False, True, True]
    results = run.predict([("the noun777", "a noun777"), ("the noun777", "a noun888")])
    assert [result["label"] for result in results] == ["same", "other"]
    with pytest.raises(tfgcnn.UserError, match=r"list of \(text, text_pair\), but item 1 is 'ab'"):
        run.predict(["ab"])


def test_the_command_line_takes_pairs_from_a_table_or_from_lines_with_a_tab(cli, trained_job):
    run_flag = f"--run_dir={trained_job('pairs').run_dir}"
    piped = cli("predict", run_flag, stdin=b"noun1\tnoun1\n\nnoun1\tnoun2\n")
    assert [line.split("\t")[0] for line in piped.out.splitlines()][::2] == ["same", "other"]
    write_csv(Path("in.csv"), make_pairs(10, seed=2), ("a", "b", "gold"))
    flags = "--text_column=a", "--pair_column=b", "--output=out.csv"
    assert cli("predict", run_flag, "--input=in.csv", *flags).status == 0
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["predicted_label"] for row in rows] == [row["gold"] for row in rows]
    assert "Put a tab between" in cli("predict", run_flag, stdin=b"just one text\n").err


def test_multi_label_metrics_follow_from_the_predictions_and_the_tuned_thresholds(trained_job):
    run, rows = trained_job("multi_label"), make_tagged(40, seed=1)
    rows[:6] = [(text, ["good", "new"]) for text, _ in rows[:6]]
    for threshold in (None, 0.999):
        results = run.predict([text for text, _ in rows], threshold=threshold)
        metrics = run.evaluate(rows, threshold=threshold)
        given = {(row, label) for row, one in enumerate(results) for label in one["labels"]}
        true = {(row, label) for row, (_, labels) in enumerate(rows) for label in labels}
        assert_same(metrics["micro_f1"], 2 * len(given & true) / (len(given) + len(true)))
        assert_same(metrics["macro_f1"], np.mean([x["f1"] for x in metrics["per_label"].values()]))
        assert metrics["unseen_labels"] == ["new"]
    tuned = json.loads((run.run_dir / "run.json").read_text())["thresholds"]
    assert set(tuned) != {0.5}
    for version, expected in [
        (run.run_dir / "export/1", tuned),
        (run.export("m", threshold=0.9), 0.9),
    ]:
        loaded = tf.saved_model.load(str(version))
        served = loaded.signatures["serving_default"](text=tf.constant(["great"]))
        assert_same(served["thresholds"][0], expected)


def test_the_command_line_writes_labels_numbers_and_outputs(cli, trained_job):
    Path("in.txt").write_text("great and awful\nthe film\n")

    def lines(job, *flags):
        outcome = cli("predict", f"--run_dir={trained_job(job).run_dir}", "--input=in.txt", *flags)
        assert outcome.status == 0, outcome.err
        return outcome.out.splitlines()

    assert [sorted(line.split()) for line in lines("multi_label")] == [["bad", "good"], []]
    lines("multi_label", "--output=out.csv")
    first = Path("out.csv").read_text("utf-8-sig").splitlines()[1]
    assert first in ("great and awful,bad|good", "great and awful,good|bad")
    values = [
        one["value"] for one in trained_job("number").predict(["great and awful", "the film"])
    ]
    assert_same([float(line) for line in lines("number")], values)
    Path("in.txt").write_text("a b\nc\n")
    assert lines("gated_translator") == ["AY B IY", "K"]
    refused = cli("predict", f"--run_dir={trained_job('number').run_dir}", "--top_k=2")
    assert "--top_k does not apply to --target=number" in refused.err


@slow
def test_soft_targets_teach_their_probabilities(trained_job):
    chances = probabilities(trained_job("soft"), [text for text, _ in make_rows(30, seed=1)])
    assert np.abs(chances.max(axis=1) - 0.7).mean() < 0.1  # Hard labels would give 0.3.


@slow
@pytest.mark.parametrize(
    "extras", [{"label_smoothing": 0}, {"label_smoothing": 0.15, "class_weight": "balanced"}]
)
def test_one_hot_soft_targets_give_the_weights_of_plain_labels(tmp_path, extras):
    rows = make_rows()[20:]
    plain = train_tiny(tmp_path / "plain", rows, **extras)
    one_hot = [
        (text, {name: float(name == label) for name in plain.labels}) for text, label in rows
    ]
    soft = train_tiny(tmp_path / "soft", one_hot, target="soft", **extras)
    assert_identical_arrays(best_arrays(soft.run_dir), best_arrays(plain.run_dir))
    assert soft.predict(ODD_TEXTS) == plain.predict(ODD_TEXTS)


@slow
def test_our_own_predictions_joined_to_their_texts_are_soft_targets(cli, trained_job):
    run, texts = trained_job("soft"), ["great", "awful", "the film"]
    answers = cli(
        "predict",
        f"--run_dir={run.run_dir}",
        "--json",
        "--threshold=0.6",
        stdin="\n".join(texts).encode(),
    )
    answers = list(map(json.loads, answers.out.splitlines()))
    joined = (json.dumps({**one, "text": text}) for text, one in zip(texts, answers, strict=True))
    Path("joined.jsonl").write_text("\n".join(joined))
    read = cli("inspect", "--train_data=joined.jsonl", "--target=soft", "--rows").out.splitlines()
    assert answers[2]["label"] is None
    assert_same_results(
        [json.loads(row)["label"] for row in read], [a["probabilities"] for a in answers]
    )


def test_numbers_are_predicted_on_their_own_scale_and_the_metrics_follow(trained_job):
    run, rows = trained_job("number"), make_numbers(40, seed=1)
    values = np.array([result["value"] for result in run.predict([text for text, _ in rows])])
    wanted, metrics = np.array([number for _, number in rows]), run.evaluate(rows)
    assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean((values - wanted) ** 2)), rel=1e-4)
    assert metrics["rmse"] < 0.3 * wanted.std()
    assert_same(metrics["pearson"], np.corrcoef(values, wanted)[0, 1])
    assert run.evaluate([("great", 1), ("awful", 1)])["pearson"] is None


def test_a_translators_metrics_follow_from_its_outputs(cli, trained_job):
    run = trained_job("gated_translator")
    rows = [("a b", "AY B IY"), ("c d b", "K D B IY"), ("a c", "AY NEW K"), ("b b", "B IY B IY")]
    outputs = [result["output"] for result in run.predict([source for source, _ in rows])]
    assert outputs == ["AY B IY", "K D B IY", "AY K", "B IY B IY"]
    for name, side in zip(("s.txt", "t.txt"), zip(*rows, strict=True), strict=True):
        Path(name).write_text("\n".join(side))
    flags = f"--run_dir={run.run_dir}", "--source_file=s.txt", "--target_file=t.txt", "--json"
    metrics = json.loads(cli("evaluate", *flags).out)
    assert (metrics["count"], metrics["tokens"], metrics["exact_match"]) == (4, 18, 0.75)
    assert metrics["token_error_rate"] == 1 / 14
    assert_same(metrics["bleu"], sacrebleu.corpus_bleu(outputs, [[t for _, t in rows]]).score)


def test_decoding_stops_at_the_limit_and_says_so_in_the_export_too(cli, trained_job):
    run = trained_job("gated_translator")
    flags = f"--run_dir={run.run_dir}", "--max_new_tokens=3", "--beam_size=1", "--json"
    outcome = cli("predict", *flags, stdin=b"b b a\nc\n")
    results = [
        (one["output"], one["hit_limit"]) for one in map(json.loads, outcome.out.splitlines())
    ]
    assert results == [("B IY B", True), ("K", False)]
    assert "Stopped 1 of 2 outputs at the limit of 3 tokens" in outcome.err
    loaded = tf.saved_model.load(str(run.run_dir / "export/1"))
    settings = {"beam_size": tf.constant(1), "max_new_tokens": tf.constant(3)}
    served = loaded.signatures["search"](text=tf.constant(["b b a", "c"]), **settings)
    assert served["output"].numpy().tolist() == [b"B IY B", b"K"]


@slow
@pytest.mark.parametrize("tokens", ["char", "word"])
def test_a_translator_writes_characters_or_words_and_cuts_long_rows(tmp_path, capsys, tokens):
    rows = [*make_translations(), ("a " * 40, "AY " * 40)]
    flags = {"tokens": tokens, "epochs": 30, "eval_every": 999, "max_length": 30}
    run = train_job("gated_translator", tmp_path / "run", rows, **flags)
    assert "cut 2 of 802 texts" in capsys.readouterr().err
    assert run.predict(["c é"])[0]["output"] == {"char": "K 鱼", "word": "k鱼"}[tokens]


@slow
def test_a_translator_in_subwords_writes_plain_text_in_the_export_too(tmp_path, capsys):
    rows = [(source, f"«{target.title()}»\n!") for source, target in make_translations()]
    flags = {"tokens": "subword", "epochs": 40, "eval_every": 999, "max_length": 30}
    long = "vwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"  # One word of 31 pieces.
    run = train_job("gated_translator", tmp_path / "run", [*rows, (long, "Z")], **flags)
    assert "cut 1 of 802 texts" in capsys.readouterr().err
    exported, sources = tfgcnn.load(run.run_dir / "export"), ["c a", long[1:], long, "", "👍"]
    results = run.predict(sources)
    assert results[0]["output"] == "«K Ay»\n!"
    assert [result["truncated"] for result in results] == [False, False, True, False, False]
    assert_same_results(exported.predict(sources), results)
    assert_same_results([run.predict([source])[0] for source in sources], results)
    ours, theirs = (model.evaluate(rows[:50]) for model in (run, exported))
    assert_same_results(theirs, {name: ours[name] for name in theirs})
    outputs = [result["output"] for result in run.predict([source for source, _ in rows[:50]])]
    assert_same(ours["bleu"], sacrebleu.corpus_bleu(outputs, [[x for _, x in rows[:50]]]).score)


@slow
@pytest.mark.parametrize("name", ["pairs", "multi_label", "number"])
def test_a_job_can_start_from_its_own_kind_and_be_cross_validated(tmp_path, trained_job, name):
    earlier, rows = trained_job(name), JOBS[name][0](120, seed=5)
    flags = {"init_from": earlier.run_dir, "epochs": 1, "learning_rate": 1e-3, "folds": 2}
    run = train_job(name, tmp_path / "run", rows, **flags)
    assert run.metrics["folds"]["mean"]["pearson" if name == "number" else "macro_f1"] > 0.8
    with pytest.raises(tfgcnn.UserError, match=r"trained on pairs|target=label does not fit"):
        tfgcnn.train(make_rows(), init_from=earlier.run_dir, target="label")
