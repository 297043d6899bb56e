"""The wheel tfgcnn-lite. The slow tests install the last commit, not the working tree."""

import json
import os
import subprocess
import sys
import sysconfig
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
assert model.backend == sys.argv[2] and ("onnxruntime" in sys.modules) == (sys.argv[2] != "native")
print(json.dumps(model.predict(json.load(sys.stdin))))
"""
CHECK = ROOT / "core/check_install.py"
GIT = f"git+file://localhost{ROOT}"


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
    names = [[name, VERSION] for name in ("tfgcnn", "tfgcnn_lite")]
    assert [wheel.name.split("-")[:2] for wheel in wheels] == names
    assert not any(wheel.name.endswith("any.whl") for wheel in wheels)
    full, lite = (set(zipfile.ZipFile(wheel).namelist()) for wheel in wheels)
    assert not full & lite
    assert {"tfgcnn/lite.py", "tfgcnn/export/onnx/__init__.py"} <= full
    module = f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    assert f"tfgcnn/{module}" in full and f"tfgcnn_lite/{module}" in lite
    assert "tfgcnn/corpus/job.py" in full and "tfgcnn_lite/datatrove.py" in lite


def install_alone(source, **options):
    """Returns variables for a Python that takes it from there, and its dependencies from here."""
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target=site", source, **options)
    return {**os.environ, "PYTHONPATH": str(Path("site").absolute())}


@pytest.mark.slow
def test_one_program_can_use_the_cores_of_both_wheels(wheels, case):
    program = (
        "import sys, tfgcnn.lite, tfgcnn_lite\n"
        "for own in tfgcnn.lite, tfgcnn_lite: print(own.load(sys.argv[1]).backend)\n"
        "print(*(sys.modules[f'{name}._core'].__file__ for name in ('tfgcnn', 'tfgcnn_lite')))"
    )
    variables = [install_alone(wheel) for wheel in wheels][-1]
    shown = call(
        sys.executable, "-Werror", "-c", program, case("label").path, env=variables
    ).split()
    assert shown[:2] == ["native"] * 2
    assert [Path(path).parents[1] for path in shown[2:]] == [Path("site").absolute()] * 2


@pytest.mark.slow
def test_a_git_install_of_tfgcnn_builds_its_core():
    call(sys.executable, CHECK, env=install_alone(GIT))
    assert len(list(Path("site/tfgcnn").glob("_core.*"))) == 1


@pytest.mark.slow
def test_with_no_compiler_both_install_and_give_the_same_answers(case):
    for source in (GIT, f"{GIT}#subdirectory=lite"):
        variables = install_alone(source, env={**os.environ, "CXX": "no-such-compiler"})
    assert {"tfgcnn", "tfgcnn_lite"} <= {path.name for path in Path("site").iterdir()}
    assert not list(Path("site").rglob("_core*"))
    program = (
        "import json, sys, tfgcnn_lite\n"
        "models = [tfgcnn_lite.load(sys.argv[1]) for _ in range(2)]\n"
        "print(json.dumps(models[0].predict(json.load(sys.stdin))))"
    )
    own = case("label")
    done = subprocess.run(
        [sys.executable, "-c", program, own.path],
        input=json.dumps(own.rows), env=variables, capture_output=True, text=True, check=True,
    )  # fmt: skip
    own.check(json.loads(done.stdout))
    assert len(done.stderr.splitlines()) == 1 and "tfgcnn-lite has no native core" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_clean_install_gives_the_runs_answers_without_tensorflow(request, case, route):
    """The wheel gets the oldest onnxruntime that it admits, and the git URL the newest."""
    source, pins = f"{GIT}#subdirectory=lite", []
    if route == "wheel":
        source = request.getfixturevalue("wheels")[1].as_uri()
        pins = [dependencies(ROOT / "lite")[1].replace(">=", "==")]
    python = new_environment("env", f"tfgcnn-lite @ {source}", *pins)
    for kind in KINDS:
        own, backend = case(kind), "onnxruntime" if kind == "pairs" else "native"
        command = python, "-I", "-c", PREDICT, own.path, backend
        own.check(json.loads(call(*command, input=json.dumps(own.rows))))
    call(python, "-I", CHECK)


@pytest.mark.slow
def test_the_benchmark_measures_each_model(case):
    paths = [case(kind).path for kind in ("label", "pairs")]
    table = call(sys.executable, "-m", "benchmarks.lite_start", *paths, "--rounds=1", cwd=ROOT)
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    assert [row[0] for row in rows] == [path.name for path in paths]
    assert all(20 < float(row[-2]) <= 150 and 50 < float(row[-1]) <= 200 for row in rows), table
