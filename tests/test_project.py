"""Installing the project, and running its main job and benchmark at full size."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import tfgcnn
from tests.helpers import ROOT
from tfgcnn.config import MODEL_NAMES

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_wheel_lists_every_package():
    found = {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("tfgcnn/**/__init__.py")}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == found | {"tfgcnn_flags"}


def test_requirements_pin_every_dependency_and_the_sample():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = PROJECT["project"]
    for wanted in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["sample"]
    ):
        assert pins[wanted.name] in wanted.specifier


@pytest.mark.slow
def test_the_sample_reaches_its_accuracy_with_every_model():
    scores = {name: tfgcnn.train(model=name).metrics["valid"]["accuracy"] for name in MODEL_NAMES}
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

    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        call("git", "clone", ROOT, "clone")
        call(sys.executable, "-m", "build", "--wheel", "--outdir=dist", "clone")
        source = next(Path("dist").absolute().iterdir()).as_uri()
    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "install", "--no-compile", f"tfgcnn[sample] @ {source}")
    assert json.loads(call("env/bin/tfgcnn", "--json"))["valid"]["accuracy"] > 0.7
    answer = call("env/bin/tfgcnn", "predict", input="a wonderful , moving film\n")
    assert answer.startswith("positive\t")


@pytest.mark.slow
def test_the_benchmark_trains_one_model_in_every_framework(train_csv, tmp_path):
    pytest.importorskip("torch", reason="needs the benchmark extra")
    output = tmp_path / "speed.jsonl"
    command = [sys.executable, "-m", "benchmarks.training_speed", train_csv.parent]
    subprocess.run([*command, "--rounds=1", f"--output={output}"], cwd=ROOT, check=True)
    results = [json.loads(line) for line in output.read_text().splitlines()]
    assert len(results) == 7
    assert len({result["parameters"] for result in results}) == 1
