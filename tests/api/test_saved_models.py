"""A SavedModel in place of its run."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import pytest

import tfgcnn
from tests import jobs
from tests.helpers import ODD_TEXTS, make_lines, make_rows
from tests.jobs import JOBS, assert_same_results, inputs_for, train_job
from tests.stored_runs.test_stored_runs import STORED, assert_answers
from tfgcnn import UserError
from tfgcnn.inference.metadata import UNKNOWN_TARGET
from tfgcnn.runs.exports import METADATA

TEXTS = ["a great film", "the plot was awful", *ODD_TEXTS]
# An export does not show the separate paths, its vocabulary, or the score of a given translation.
ONLY_OF_A_RUN = {"accuracy_alone"}
ONLY_OF_A_TRANSLATORS_RUN = {"loss", "perplexity", "tokens"}


def assert_same_metrics(export, run, rows, lacking=(), **flags):
    found, expected = export.evaluate(rows, **flags), run.evaluate(rows, **flags)
    missing = ONLY_OF_A_TRANSLATORS_RUN if "bleu" in expected else {*ONLY_OF_A_RUN, *lacking}
    expected = {name: value for name, value in expected.items() if name not in missing}
    jobs.assert_same_metrics(found, expected)


@pytest.fixture(scope="module")
def export(trained):
    return tfgcnn.load(trained("gate_cnn").run_dir / "export")


def test_it_predicts_explains_and_evaluates_as_its_run_does(run, export):
    assert (export.labels, export.metrics) == (run.labels, None)
    flags = {"explain": True, "top_k": 2, "threshold": 0.9}
    assert_same_results(export.predict(TEXTS[:4], **flags), run.predict(TEXTS[:4], **flags))
    assert export.predict([]) == []
    rows = [*make_rows(40, seed=3), ("great", "Good"), ("okay", "never seen"), ("dull", "good")]
    assert_same_metrics(export, run, rows, threshold=0.8, batch_size=16)


def test_its_metadata_has_no_path(run, train_csv):
    stored = (run.run_dir / "export/1" / METADATA).read_text()
    assert json.loads(stored)["labels"] == run.labels
    assert "/" not in stored and train_csv.name not in stored


def test_what_needs_the_run_is_refused(run, export, cli, train_csv):
    version = shutil.copytree(run.run_dir / "export/1", "1")
    for flag, message in (("run_dir", "be resumed"), ("init_from", "start a new run")):
        more = ["--resume"] * (flag == "run_dir")
        outcome = cli(f"--train_data={train_csv}", f"--{flag}={version}", *more)
        assert outcome.status == 1 and f"is an export, which cannot {message}" in outcome.err
    with pytest.raises(UserError, match="is an export, which cannot be exported again"):
        export.export("again")
    with pytest.raises(UserError, match="replicas does not apply to an export"):
        tfgcnn.load(version, replicas=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format_version": 99}', "format version 99.* Upgrade"), ("{", "it is damaged. Copy it")],
)
def test_newer_or_damaged_metadata_is_named(run, content, message):
    shutil.copytree(run.run_dir / "export", "versions")
    shutil.copytree("versions/1", "versions/2")
    Path("versions/2", METADATA).write_text(content)
    with pytest.raises(UserError, match=f"2.*{message}"):
        tfgcnn.load("versions")


@pytest.mark.slow
def test_another_programs_saved_model_is_refused():
    import tensorflow as tf

    length = tf.function(lambda text: tf.strings.length(text), [tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(tf.Module(), "other", length)
    with pytest.raises(UserError, match="other is not a model that tfgcnn exported"):
        tfgcnn.load("other")


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_so_do_the_other_jobs(name, trained_job):
    run = trained_job(name)
    export, inputs = tfgcnn.load(run.run_dir / "export/1"), inputs_for(name, [*TEXTS[:4], "a b"])
    for flags in ({}, {"beam_size": 1} if "translator" in name else {"explain": True}):
        assert_same_results(export.predict(inputs, **flags), run.predict(inputs, **flags))
    assert_same_metrics(export, run, JOBS[name][0](60, seed=4))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tokens", "context"), [("whitespace", "stream"), ("whitespace", "line"), ("char", "stream")]
)
def test_a_language_model_scores_generates_and_evaluates(trained_lm, cli, tokens, context):
    run = trained_lm("gate_cnn", tokens, context)
    export = tfgcnn.load(run.run_dir / "export")
    assert_same_results(export.score(TEXTS), run.score(TEXTS))
    flags = {"max_new_tokens": 12, "seed": 3, "temperature": 0.8}
    assert export.generate("the", **flags) == run.generate("the", **flags)
    assert_same_metrics(export, run, lines := make_lines(30, seed=2))
    with pytest.raises(UserError, match="seq_len does not apply to a language model's export"):
        export.evaluate(lines, seq_len=8)
    Path("test.txt").write_text("\n".join(lines))
    outcome = cli("evaluate", f"--run_dir={export.run_dir}", "--test_data=test.txt")
    assert outcome.out.startswith("perplexity ")


@pytest.mark.parametrize(
    "stored",
    [
        pytest.param(path, id=path.name, marks=[pytest.mark.slow] * (path.name != "classify"))
        for path in STORED
        if path.parent.name == "format-1"
    ],
)
def test_the_releases_exports_work_without_metadata(stored):
    expected = json.loads((stored / "expected.json").read_text())
    export = tfgcnn.load(shutil.copytree(stored / "run/export", "versions"))
    answer = export.score if stored.name.startswith("lm") else export.predict
    assert_same_results(answer(expected["inputs"]), expected["answers"])
    lacking = "unknown_rate", "bits_per_byte"
    assert_same_metrics(export, tfgcnn.load(stored / "run"), expected["rows"], lacking)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("soft", {"tokens": "char", "threshold": 0.7}),
        ("number", {"tokens": "whitespace"}),
        ("gated_translator", {"tokens": "word", "beam_size": 3}),
    ],
)
def test_the_settings_of_such_an_export_are_read_from_its_graph(name, flags):
    run = train_job(name, "run", max_length=7, max_steps=3, **flags)
    Path("run/export/1", METADATA).unlink()
    expected = dataclasses.replace(
        run._model.metadata(), columns={}, channels=0, unicode_checksum=None
    )
    if name == "soft":
        expected = dataclasses.replace(expected, target=UNKNOWN_TARGET)
    assert tfgcnn.load("run/export")._model.source.metadata == expected


@pytest.mark.parametrize("part", ["", pytest.param("export", marks=pytest.mark.slow)])
def test_a_run_can_be_pickled_after_its_folder_is_gone(run, part):
    shutil.copytree(run.run_dir, "run")
    loaded = tfgcnn.load(Path("run", part))
    shutil.rmtree("run")
    copy = pickle.loads(pickle.dumps(loaded))
    assert (copy.run_dir, copy.labels, copy.metrics) == (loaded.run_dir, run.labels, loaded.metrics)
    assert_same_results(copy.predict(TEXTS), run.predict(TEXTS))


@pytest.mark.slow
@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_run_of_any_task_can_be_pickled(stored):
    expected = json.loads((stored / "expected.json").read_text())
    copy = pickle.loads(pickle.dumps(tfgcnn.load(stored / "run")))
    assert_answers(copy, expected["inputs"], expected["answers"])
