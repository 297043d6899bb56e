"""The wheel tfgcnn-lite. The slow tests install the last commit, not the working tree."""

import json
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.examples.callers import KINDS, call, new_environment
from tests.helpers import ROOT
from tfgcnn.base.version import VERSION

PREDICT = """
import importlib.metadata, json, pickle, sys, tfgcnn_lite
installed = {own.name.lower() for own in importlib.metadata.distributions()}
assert "tfgcnn-lite" in installed and not installed & {"tensorflow", "tfgcnn", "onnx"}, installed
model = pickle.loads(pickle.dumps(tfgcnn_lite.load(sys.argv[1])))
print(json.dumps(model.predict(json.load(sys.stdin))))
"""


def dependencies(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.fixture(scope="module")
def wheels(shared):
    """Those of tfgcnn and of tfgcnn-lite, by the Makefile's commands."""

    def build(clone):
        call("git", "clone", ROOT, clone)
        programs = f"BIN={Path(sys.executable).parent}"
        call("make", "wheel", programs, "--assume-old=.venv/.installed-dev", cwd=clone)

    return sorted(shared("wheels", build).glob("dist/*"))


def test_the_light_wheel_needs_only_numpy_and_onnxruntime_as_tfgcnn_does():
    full, lite = dependencies(ROOT), dependencies(ROOT / "lite")
    assert lite == [own for own in full if own.startswith(("numpy", "onnxruntime"))]


@pytest.mark.slow
def test_the_two_wheels_have_one_version_and_no_file_in_common(wheels):
    names = [f"{name}-{VERSION}-py3-none-any.whl" for name in ("tfgcnn", "tfgcnn_lite")]
    assert [wheel.name for wheel in wheels] == names
    full, lite = (set(zipfile.ZipFile(wheel).namelist()) for wheel in wheels)
    assert not full & lite
    assert {"tfgcnn/lite.py", "tfgcnn/export/onnx/__init__.py"} <= full


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_clean_install_gives_the_runs_answers_without_tensorflow(request, case, route):
    """The wheel gets the oldest onnxruntime that it admits, and the git URL the newest."""
    source, pins = f"git+file://localhost{ROOT}#subdirectory=lite", []
    if route == "wheel":
        source = request.getfixturevalue("wheels")[1].as_uri()
        pins = [dependencies(ROOT / "lite")[1].replace(">=", "==")]
    python = new_environment("env", f"tfgcnn-lite @ {source}", *pins)
    for own in map(case, KINDS):
        own.check(
            json.loads(call(python, "-I", "-c", PREDICT, own.path, input=json.dumps(own.rows)))
        )


@pytest.mark.slow
def test_the_benchmark_measures_each_model(case):
    paths = [case(kind).path for kind in ("label", "pairs")]
    table = call(sys.executable, "-m", "benchmarks.lite_start", *paths, "--rounds=1", cwd=ROOT)
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    assert [row[0] for row in rows] == [path.name for path in paths]
    assert all(20 < float(row[-2]) <= 150 and 50 < float(row[-1]) <= 200 for row in rows), table
