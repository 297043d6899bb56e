"""Installing the project, and running its main job at full size."""

import gc
import json
import logging
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import tfgcnn
from tests.helpers import (
    CLASSIFIERS,
    ROOT,
    train_tiny,
    train_tiny_lm,
)
from tests.jobs import train_job

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_wheel_lists_every_package():
    found = {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("tfgcnn/**/__init__.py")}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == found | {"tfgcnn_flags"}


def test_requirements_pin_every_dependency_and_the_usual_extras():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.partition(";")[0].split("==") for line in lines if not line.startswith("#"))
    project = PROJECT["project"]
    extras = project["optional-dependencies"]
    usual = [own for extra in ("sample", "hf", "serve") for own in extras[extra]]
    for wanted in map(Requirement, project["dependencies"] + usual):
        assert pins[wanted.name] in wanted.specifier


@pytest.mark.slow
def test_the_sample_reaches_its_accuracy_with_every_model():
    scores = {name: tfgcnn.train(model=name).metrics["valid"]["accuracy"] for name in CLASSIFIERS}
    assert scores["gate_cnn"] >= 0.75, scores
    assert min(scores.values()) >= scores["gate_cnn"] - 0.02, scores


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_the_main_job_outside_the_checkout(route):
    """Installs the last commit into a new environment, with all its dependencies."""

    def call(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    source = f"git+file://localhost{ROOT}"  # Older pips refuse an empty host here.
    if route == "wheel":
        call("git", "clone", ROOT, "clone")
        call(sys.executable, "-m", "build", "--wheel", "--outdir=dist", "clone")
        source = next(Path("dist").absolute().iterdir()).as_uri()
    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "install", "--no-compile", f"tfgcnn[sample] @ {source}")
    assert json.loads(call("env/bin/tfgcnn", "--json"))["valid"]["accuracy"] > 0.7
    answer = call("env/bin/tfgcnn", "predict", input="a wonderful , moving film\n")
    assert answer.startswith("positive\t")
    call("env/bin/python", ROOT / "core/check_install.py")
    assert "Most confident mistakes" in next(Path("runs").glob("*/report.html")).read_text()


@pytest.mark.slow
def test_the_sample_trains_a_language_model():
    run = tfgcnn.train(task="lm")
    assert run.metrics["valid"]["bits_per_byte"] < 2
    right, shuffled = run.score(["this is a very good film .", "film very . a this good is"])
    assert right["log_probability"] > shuffled["log_probability"] + 10


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "lm"])
def test_training_again_and_again_keeps_no_model_alive(task):
    """It counts the graphs and tables that could hold memory."""
    import tensorflow as tf

    def graphs():
        for _ in range(3):
            gc.collect()
        return sum(issubclass(type(own), tf.Graph) for own in gc.get_objects())

    train = train_tiny if task == "classify" else train_tiny_lm
    train("first")
    before = graphs()
    table = train("second")._model._serving
    handle = (
        table.module.forward._featurizer if task == "classify" else table.text
    )._table.resource_handle
    del table
    assert graphs() <= before
    train("third")
    with pytest.raises(tf.errors.NotFoundError):
        tf.raw_ops.LookupTableSizeV2(table_handle=handle)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["lm", "seq2seq"])
def test_training_again_and_again_gets_no_warning_from_tensorflow(task, monkeypatch):
    warnings = []
    monkeypatch.setattr(logging.getLogger("tensorflow"), "handle", warnings.append)
    for number in range(6):
        if task == "lm":
            train_tiny_lm(f"run{number}")
        else:
            train_job("gated_translator", f"run{number}", max_steps=2)
    assert not [record.getMessage() for record in warnings]
