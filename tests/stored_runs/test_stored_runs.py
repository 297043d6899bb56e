"""Runs that an earlier release stored. A change that fails here needs a migration, not new runs."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from flags.parsing import parse
from tests.jobs import assert_same_results
from tests.release.surface import fields_of, signatures_of
from tests.stored_runs.make import DEFAULT_RECIPE, MORE_STEPS, ONNX_FILES, RUNS, STARTS, answers
from tfgcnn.inference import metadata
from tfgcnn.runs.record import FORMAT_VERSION
from tfgcnn.settings.catalog import TASKS

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
STORED = sorted(path.parent for folder in FORMATS for path in folder.glob("*/run"))
STORED_ONNX = sorted(Path(__file__).parent.glob("onnx-*/*.onnx"))


def each_run(quick):
    """Of the stored runs, `make test` takes those for whose path `quick` is true."""
    cases = [
        pytest.param(
            path,
            id=f"{path.parent.name}-{path.name}",
            marks=[] if quick(path) else [pytest.mark.slow],
        )
        for path in STORED
    ]
    return pytest.mark.parametrize("stored", cases)


def is_usual(path):
    return path.name in (*TASKS, "default", "lm_cached")


def assert_answers(run, inputs, stored, scale=1.0):
    """A result may have gained fields since."""
    pairs = zip(answers(run, inputs), stored, strict=True)
    assert_same_results([{name: new[name] for name in old} for new, old in pairs], stored, scale)


def test_every_format_has_a_run_of_every_task():
    wanted = {(f"format-{n}", task) for n in range(1, FORMAT_VERSION + 1) for task in TASKS}
    wanted -= {("format-1", "encoder"), ("format-2", "encoder")}
    assert wanted <= {(path.parent.name, path.name) for path in STORED}


@each_run(is_usual)
def test_a_stored_run_opens_and_predicts_as_it_did(stored):
    expected = json.loads((stored / "expected.json").read_text())
    run = tfgcnn.load(stored / "run")
    assert_answers(run, expected["inputs"], expected["answers"])


def test_the_newest_formats_have_every_kind_of_run_and_file():
    runs = {path.name for path in STORED if path.parent.name == f"format-{FORMAT_VERSION}"}
    files = {x.stem for x in STORED_ONNX if x.parent.name == f"onnx-{metadata.FORMAT_VERSION}"}
    assert runs == {*RUNS, *DEFAULT_RECIPE} and files == {*ONNX_FILES}


@pytest.mark.parametrize("path", STORED_ONNX, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_onnx_file_predicts_and_explains_as_it_did(path, monkeypatch):
    if "quantized" in path.name:  # The core's int8 products change its answers a little.
        monkeypatch.setenv("TFGCNN_CORE", "off")
    expected = json.loads(path.with_suffix(".json").read_text())
    found = tfgcnn.load(path).predict(expected["inputs"], explain=True)
    assert_same_results(found, expected["answers"])


@each_run(lambda path: path.match("format-2/default"))
def test_a_stored_run_resumes(stored):
    expected = json.loads((stored / "expected.json").read_text())
    shutil.copytree(stored / "run", "run", ignore=shutil.ignore_patterns("export"))
    start = {flag: stored.parent / path for flag, path in STARTS.get(stored.name, {}).items()}
    steps = json.loads(Path("run/metrics.json").read_text())["train"]["steps"] + MORE_STEPS
    run = tfgcnn.train(expected["rows"], run_dir="run", resume=True, max_steps=steps, **start)
    assert run.metrics["train"]["steps"] == steps
    # Another CPU rounds the new steps differently.
    assert_answers(run, expected["inputs"], expected[f"answers_at_step_{steps}"], scale=300)
    for name in ("metrics.json", "run.json"):
        old, new = (json.loads((one / name).read_text()) for one in (stored / "run", run.run_dir))
        assert fields_of(old) <= fields_of(new)
    old, new = signatures_of(stored / "run/export/1"), signatures_of(run.run_dir / "export/1")
    for name, (inputs, outputs) in old.items():
        assert inputs == new[name][0] and outputs.items() <= new[name][1].items()


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_pickled_estimator_predicts_as_it_did(folder, capsys):
    expected = json.loads((folder / "estimator/expected.json").read_text())
    model = pickle.loads((folder / "estimator/estimator.pickle").read_bytes())
    assert model.predict(expected["inputs"]).tolist() == expected["labels"]
    assert_same_results(model.predict_proba(expected["inputs"]).tolist(), expected["probabilities"])
    assert model.get_params()["max_steps"] == 12 and not capsys.readouterr().err


@each_run(is_usual)
def test_a_stored_export_is_served(stored):
    from tfgcnn.export.loading import LoadedExport
    from tfgcnn.server.protocol import parse

    expected, model = (
        json.loads((stored / "expected.json").read_text()),
        LoadedExport(stored / "run/export/1"),
    )
    names = sorted(model.signatures["serving_default"])
    rows = [
        row if len(names) == 1 else dict(zip(names, row, strict=True)) for row in expected["inputs"]
    ]
    outputs = parse(json.dumps({"instances": rows}).encode(), model.signatures).answered_by(model)
    answers = "probabilities", "value", "log_probability", "vector"
    name = next(name for name in answers if name in outputs)
    wanted = [answer[name] for answer in expected["answers"]]
    if name == "probabilities":
        wanted = [[own[label] for label in sorted(own)] for own in wanted]
    np.testing.assert_allclose(outputs[name], wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_a_record_that_lacks_the_optional_fields_gets_a_report_and_a_command():
    shutil.copytree(STORED[0] / "run", "run")
    record = json.loads(Path("run/run.json").read_text())
    del record["typed"], record["columns"], record["config"]["report_texts"]
    record["config"]["train_data"] = "gone.csv"
    Path("run/run.json").write_text(json.dumps(record))
    Path("run/report.html").unlink()
    tfgcnn.train(run_dir="run", resume=True)
    page = Path("run/report.html").read_text()
    command = re.search(r"tfgcnn (--train_data=gone.csv [^<]*)", page)[1]
    assert {"label_smoothing", "embedding_dim"} <= parse(command.split()).typed.keys()
