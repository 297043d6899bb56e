"""Whole runs, with a stand-in for the transformer."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tests.helpers import scanned, write_csv
from tests.teacher.helpers import (
    DEGREES,
    STUDENT,
    SYNONYMS,
    TOPIC,
    StandIn,
    noise,
    weather,
    write_data,
    write_lines,
    write_model,
)
from tfgcnn.api import pipeline
from tfgcnn.api.request import Request
from tfgcnn.base.formatting import teacher_verdict
from tfgcnn.data.loading import TAUGHT
from tfgcnn.engine.group import ALONE
from tfgcnn.tasks.rows import prepare
from tfgcnn.teacher import cache, labelling


def taught(run_dir="run", resume=False, fold=None, **flags):
    """Stops before the student trains."""
    request = Request.of(run_dir, resume, **flags)
    with request.claim(request.folder):
        plan = request.plan()._replace(fold=fold)
        return pipeline.teach(pipeline.read(request.folder, plan), ALONE)


def table(run_dir="run"):
    path = Path(run_dir, "teacher/model_labelled.csv")
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def topic_of(text):
    return next(TOPIC[word] for word in text.split() if word in TOPIC)


@pytest.mark.parametrize(
    ("name", "student", "alone", "verdict"),
    [
        ("accuracy", 0.8, 0.8, "bought nothing:"),
        ("accuracy", 0.8, 0.9, "bought nothing:"),
        ("accuracy", 0.8, 0.78, "bought nothing beyond noise:"),
        ("rmse", 0.8, 0.7, "bought nothing:"),
        ("rmse", 0.8, 0.9, "helped:"),
    ],
)
def test_the_summary_says_what_the_teacher_bought(name, student, alone, verdict):
    metrics = {"test": None, "valid": {name: student, "interval": [0.75, 0.85]}}
    metrics["teacher"] = {"without_teacher": {"valid": {name: alone}}}
    assert teacher_verdict(metrics).startswith(f"The teacher {verdict} the validation")


def test_a_student_learns_words_that_no_labelled_row_has(flags, stand_in, cli):
    with flags["unlabelled_data"].open("a") as pool:
        pool.write("=cmd() icy\n")
    done = cli("--run_dir=run", *(f"--{k}={v}" for k, v in {**STUDENT, **flags}.items()))
    assert done.status == 0, done.err
    metrics, rows = json.loads(Path("run/metrics.json").read_text()), table()
    teacher = metrics["teacher"]
    assert metrics["test"]["accuracy"] > 0.9 and metrics["test"]["count"] == 45
    assert teacher["test"]["accuracy"] > 0.9 and teacher["test"]["count"] == 45
    assert teacher["valid"] is None and metrics["valid"] is None
    assert "30 labelled rows: too few to hold any out" in done.err
    assert (teacher["name"], teacher["unlabelled_rows"]) == (str(flags["teacher"]), len(rows))
    assert rows[-1]["text"] == "'=cmd() icy" and rows[-1]["model_labelled_by"] == teacher["name"]
    assert all(row["predicted_label"] == topic_of(row["text"]) for row in rows)
    for shown in (done.out, Path("run/report.html").read_text()):
        assert all(part in shown for part in ("test accuracy", "size, MB", "90.0", "texts/s"))
        alone = teacher["without_teacher"]["test"]["accuracy"]
        assert f"The teacher helped: the test accuracy is {alone:.4f} without it." in shown

    # The student stands alone, and a resume neither embeds nor labels again.
    stand_in.jobs.clear()
    moved = shutil.move(flags["teacher"], "moved")
    assert tfgcnn.load("run/export").predict(["frosty plot"])[0]["label"] == "cold"
    assert tfgcnn.train(run_dir="run", resume=True).metrics == metrics
    again = taught(resume=True, teacher=moved)
    assert again.splits[TAUGHT].size == 30 + len(rows) and not stand_in.jobs
    assert again.plan.config.model.embeddings == moved
    with pytest.raises(tfgcnn.UserError, match="not the run's teacher"):
        taught(resume=True, teacher=write_model(Path("other"), seed=1))
    with pytest.raises(
        tfgcnn.UserError, match=r"unlabelled data \(--unlabelled_data\) has changed"
    ):
        tfgcnn.api.driver.finish(
            again.folder,
            Request.of("run", True, teacher=moved, unlabelled_data=["icy"]).plan(),
            ALONE,
        )


def test_later_test_data_that_the_teacher_labelled_is_reported(flags, caplog):
    data = taught(**flags)
    later = scanned([(row["text"], "hot") for row in table()[:7]])
    prepare({**data.splits, "test": later}, data.plan.config)
    assert "7 of 7 rows have a text from the training data" in caplog.text


def test_label_names_alone_label_the_pool(flags, caplog):
    names = write_lines("names.txt", ["A: icy days", "B:hot", "", "C： wet"])
    data = taught(
        teacher=flags["teacher"], unlabelled_data=flags["unlabelled_data"], label_names=names
    )
    assert "accuracy is unknown without --test_data" in caplog.text
    assert list(data.splits[TAUGHT].label_counts) == ["A", "B", "C"]
    letters = dict(zip(SYNONYMS, "ABC", strict=True))
    assert all(row["predicted_label"] == letters[topic_of(row["text"])] for row in table())


def test_a_name_brings_a_label_that_has_no_rows(flags):
    rows = [row for row in weather(30, 0) if row[1] != "wet"]
    data = taught(**{**flags, "train_data": rows}, label_names={"COLD": "", "wet": "rainy"})
    assert list(data.splits[TAUGHT].label_counts) == ["cold", "hot", "wet"]
    right = [row["predicted_label"] == topic_of(row["text"]) for row in table()]
    assert sum(right) > 0.95 * len(right)


def test_lopsided_rows_do_not_undo_what_the_names_knew(flags, monkeypatch):
    """`suggest` picks such rows. Here a text's topic is only a small part of its vector."""
    clear = StandIn.__call__

    def blurred(self, texts):
        vectors = clear(self, texts) + np.array([noise(text[::-1]) for text in texts]) / 4
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def accuracy(run_dir, **more):
        taught(run_dir, **{**flags, **more}, label_names=list(SYNONYMS))
        return np.mean([row["predicted_label"] == topic_of(row["text"]) for row in table(run_dir)])

    monkeypatch.setattr(StandIn, "__call__", blurred)
    rows = [row for n, row in enumerate(weather(150, 5)) if row[1] == "cold" or n < 3]
    assert accuracy("few", train_data=rows) > accuracy("names", train_data=None) - 0.05


@pytest.mark.parametrize("fold", [None, 2])
def test_held_out_rows_reach_neither_the_teacher_nor_the_pool(flags, stand_in, caplog, fold):
    rows = weather(120, 0)
    pool = [text.upper() for text, _ in rows + weather(45, 1, slice(2, None))[:3]] + ["icy", "hot"]
    flags |= {"train_data": rows, "unlabelled_data": pool, "valid_fraction": 0.2, "folds": 3}
    data = taught(**flags, fold=fold)
    parts = prepare(data.splits, data.plan.config, fold).parts
    (job,) = stand_in.jobs
    real = parts["train"].rows[parts["train"].rows < 120]
    assert [job.train.texts] == stand_in.tuned_on == [[rows[n][0] for n in real]]
    assert job.held_out["valid"].texts == [rows[n][0] for n in parts["valid"].rows]
    assert parts["valid"].data.size == 120 and not set(real) & set(parts["valid"].rows)
    assert [row["text"] for row in table()][-2:] == ["icy", "hot"]
    assert len(table()) == (5 if fold else 2)  # A fold's test data is its own.
    assert f"left out {40 if fold else 3} texts of the test data" in caplog.text
    assert not list(Path("cache").glob("sentence-vectors"))


def test_a_teacher_that_knows_nothing_is_left_out(flags, stand_in, caplog):
    stand_in.knows_words = False
    data = taught(**{**flags, **write_data(Path("more"), 150)})
    assert "The frozen teacher does not help" in caplog.text and TAUGHT not in data.splits
    config = data.plan.config
    assert config.model.embeddings is None and config.data.valid_fraction is None
    assert "too few to hold any out" not in caplog.text


@pytest.mark.slow
def test_a_teacher_that_knows_nothing_stays_where_the_run_needs_it(flags, stand_in):
    stand_in.knows_words = False
    flags |= write_data(Path("more"), 150)
    assert taught(**flags, tune_embeddings=False).plan.config.model.embeddings
    data = taught("other", **flags, label_names=["hot", "dry"])
    assert "dry" in data.splits[TAUGHT].label_counts


@pytest.mark.slow
def test_starting_again_removes_only_the_teacher_s_own_files(flags, caplog):
    taught(**flags)
    mine = write_lines("run/teacher/checked.csv", ["mine"])
    taught(**flags, seed=3)
    assert "the teacher starts again" in caplog.text and mine.exists()
    with pytest.raises(tfgcnn.UserError, match="a copy of it"):
        taught(**{**flags, "unlabelled_data": "run/teacher/model_labelled.csv"})
    assert table()


def test_a_flag_that_needs_validation_keeps_it(flags):
    plan = taught(**flags, tune_seconds=5).plan
    assert plan.config.data.valid_fraction == 0.1 and "valid_fraction" in plan.typed


@pytest.mark.parametrize(
    ("few_rows", "asked", "tuned"),
    [(30, None, True), (30, False, False), (29, None, False), (29, True, True)],
)
def test_a_few_rows_tune_the_teacher_unasked(flags, stand_in, monkeypatch, few_rows, asked, tuned):
    monkeypatch.setattr(labelling, "FEW_ROWS", few_rows)
    taught(**flags, tune_teacher=asked)
    assert bool(stand_in.tuned_on) == tuned
    assert all(row["predicted_label"] == topic_of(row["text"]) for row in table())


def test_with_no_pool_the_training_texts_are_altered(flags):
    del flags["unlabelled_data"]
    taught(**flags)
    texts, words = [row["text"] for row in table()], {*SYNONYMS["cold"][2:], *SYNONYMS["hot"][2:]}
    assert len(set(texts)) > 100 and words.isdisjoint(" ".join(texts).split())


@pytest.mark.slow
def test_a_stopped_teacher_embeds_no_text_again(flags, stand_in, monkeypatch):
    for module in (cache, labelling):
        monkeypatch.setattr(module, "CHUNK", 64)
    flags["unlabelled_data"] = flags["unlabelled_data"].read_text().splitlines()
    whole = taught("whole", **flags).splits[TAUGHT].fingerprint
    once, stand_in.encoded, stand_in.stop_after = stand_in.encoded, [], 100
    with pytest.raises(KeyboardInterrupt):
        taught(**flags)
    stand_in.stop_after = None
    again = taught(resume=True, unlabelled_data=flags["unlabelled_data"])
    assert again.splits[TAUGHT].fingerprint == whole and stand_in.encoded == once
    assert not Path("run/teacher/work").exists()


@pytest.mark.slow
def test_another_run_finds_the_vectors_in_the_cache(flags, stand_in):
    first = taught("first", **flags).splits[TAUGHT].fingerprint
    stand_in.encoded.clear()
    assert taught("second", **flags).splits[TAUGHT].fingerprint == first and not stand_in.encoded


def test_cut_texts_are_counted_even_if_their_vectors_are_cached(flags, caplog):
    taught("short", **flags)
    assert " cut " not in caplog.text
    with flags["unlabelled_data"].open("a") as pool:
        pool.write(f"{'icy ' * 21}\n{'hot ' * 2000}\n{'wet ' * 20}\nwet {'x' * 4000}\n")
    with flags["test_data"].open("a") as test:
        test.write(f"{'damp ' * 21},wet\n")
    for run_dir in ("first", "second"):
        caplog.clear()
        taught(run_dir, **flags)
        total = 30 + 46 + len(table(run_dir))
        assert f"cut 3 of {total} texts to the first 20 tokens" in caplog.text
        assert f"cut 1 of {total} texts to the first 4,000 characters" in caplog.text


@pytest.mark.parametrize("same_files", [True, False])
def test_a_stopped_teacher_s_work_is_kept_only_for_the_same_files(flags, stand_in, same_files):
    stand_in.stop_after = 0
    with pytest.raises(KeyboardInterrupt):
        taught(**flags)
    checkpoint = Path("run/teacher/work/tuned.pt")
    checkpoint.parent.mkdir()
    checkpoint.touch()
    if same_files:
        teacher = shutil.move(flags["teacher"], "moved")
    else:
        shutil.rmtree(flags["teacher"])
        teacher = write_model(flags["teacher"], seed=1)
    with pytest.raises(KeyboardInterrupt):
        taught(resume=True, teacher=teacher)
    assert checkpoint.exists() == same_files


def test_blocks_keep_the_pool_s_order(flags, monkeypatch):
    monkeypatch.setattr(labelling, "_BLOCK_TEXTS", 70)
    taught(**flags)
    assert [row["text"] for row in table()] == flags["unlabelled_data"].read_text().splitlines()
    assert all(row["predicted_label"] == topic_of(row["text"]) for row in table())


@pytest.mark.slow
@pytest.mark.parametrize("target", ["number", "multi_label"])
def test_numbers_and_several_labels(flags, target):
    several = {"cold": "cold|bad", "wet": "wet|bad", "hot": "hot"}
    flags |= write_data(Path("other"), 60, (DEGREES if target == "number" else several).get)
    run = tfgcnn.train(**flags, **STUDENT, target=target, run_dir="run")
    name = "pearson" if target == "number" else "micro_f1"
    assert run.metrics["test"][name] > 0.9 and run.metrics["teacher"]["test"][name] > 0.9
    for row in table():
        if target == "number":
            assert abs(float(row["predicted_value"]) - DEGREES[topic_of(row["text"])]) < 8
        else:
            wanted = several[topic_of(row["text"])]
            assert set(row["predicted_labels"].split("|")) == set(wanted.split("|"))


@pytest.mark.slow
def test_folds_a_second_fit_weights_and_exports(flags):
    rows = [(text, label, 1 + n % 3) for n, (text, label) in enumerate(weather(120, 0, slice(2)))]
    flags["train_data"] = write_csv(Path("rows.csv"), rows, ("text", "label", "weight"))
    flags |= {**STUDENT, "refit": True, "refit_from_scratch": False, "valid_fraction": 0.2}
    run = tfgcnn.train(**flags, weight_column="weight", folds=2, run_dir="run")
    assert run.metrics["valid"]["count"] == run.metrics["teacher"]["valid"]["count"] == 24
    assert run.metrics["folds"]["mean"]["accuracy"] > 0.9 and run.metrics["test"]["accuracy"] > 0.9
    assert table("run/fold-2")
    exported = tfgcnn.load(run.export("model.onnx", format="onnx", cascade=True))
    assert exported.predict(["the soggy cast"])[0]["label"] == "wet"


@pytest.mark.slow
def test_a_run_from_names_alone_is_measured_on_its_test_data(flags):
    del flags["train_data"]
    run = tfgcnn.train(**flags, **STUDENT, label_names=list(SYNONYMS), run_dir="run")
    assert run.labels == list(SYNONYMS) and run.metrics["test"]["accuracy"] > 0.9
    assert run.export("small", quantize=True).is_dir()


@pytest.mark.slow
def test_a_students_pool_can_still_be_suggested(flags):
    run = tfgcnn.train(**flags, **{**STUDENT, "epochs": 1})
    assert len(run.suggest(flags["unlabelled_data"], count=20)) == 20
    with pytest.raises(tfgcnn.UserError, match="no text that is new"):
        run.suggest(flags["train_data"])


def test_an_audit_uses_what_the_teacher_knows(flags):
    """No two rows share the word that gives their label away."""
    rows = [(word, topic) for word, topic in TOPIC.items()]
    rows[0] = rows[0][0], "wet"
    first = tfgcnn.audit(rows, teacher=flags["teacher"])[0]
    assert (first["row"], first["suggested"], first["flagged"]) == (1, "cold", True)
    assert not tfgcnn.audit(rows)[0]["flagged"]
