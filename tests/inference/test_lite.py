"""An .onnx file in place of its run: in `tfgcnn.lite`, `tfgcnn.load` and the commands."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tfgcnn
from tests.api.test_saved_models import assert_same_metrics
from tests.helpers import ODD_TEXTS, ROOT, assert_same, make_rows, probabilities, write_csv
from tests.jobs import JOBS, assert_same_results, inputs_for
from tfgcnn import UserError, lite

TEXTS = ["A great film, isn't it", "lone \ud800 surrogate 好", *ODD_TEXTS]


@pytest.fixture
def model(onnx_path):
    return lite.load(onnx_path)


@pytest.mark.parametrize("flags", [{}, {"top_k": 2, "threshold": 0.9, "explain": True}])
def test_its_results_are_those_of_the_run(run, model, flags):
    assert_same_results(model.predict(TEXTS, **flags), run.predict(TEXTS, **flags), scale=30)
    assert model.predict([], **flags) == []


def test_probabilities_are_in_the_order_of_the_labels(run, model):
    assert model.labels == run.labels
    expected, copy = probabilities(run, TEXTS), pickle.loads(pickle.dumps(model))
    for texts in (TEXTS, iter(TEXTS), np.array(TEXTS, object)):
        assert_same(copy.predict_proba(texts), expected)
    assert model.predict_proba([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("texts", "flags"),
    [
        ("one text", {}),
        (["a", None], {}),
        ([b"a"], {}),
        (["a"], {"top_k": 0}),
        (["a"], {"top_k": 1.5}),
        (["a"], {"threshold": float("nan")}),
        (["a"], {"explain": "no"}),
    ],
)
def test_a_mistake_gets_the_runs_message(run, model, texts, flags):
    with pytest.raises(UserError) as expected:
        run.predict(texts, **flags)
    for method in ("predict", "predict_proba")[: 1 if flags else 2]:
        with pytest.raises(UserError) as found:
            getattr(model, method)(texts, **flags)
        assert str(found.value).replace(method, "predict") == str(expected.value)


def test_load_gives_a_run(run, onnx_path):
    export = pickle.loads(pickle.dumps(tfgcnn.load(onnx_path)))
    assert isinstance(export, tfgcnn.Run) and export.run_dir == onnx_path
    assert_same_results(export.predict(TEXTS, batch_size=2), run.predict(TEXTS))
    assert_same_metrics(export, run, make_rows(40, seed=3))
    with pytest.raises(UserError, match=r"device=gpu does not apply to an \.onnx file"):
        tfgcnn.load(onnx_path, device="gpu")


def test_the_commands_need_no_tensorflow(onnx_path, tmp_path):
    program = """
import sys
from flags.cli import main
run, data = f"--run_dir={sys.argv[1]}", sys.argv[2]
failed = main(["predict", run, f"--input={data}", "--explain", "--json"])
failed += main(["evaluate", run, f"--test_data={data}"])
sys.exit(failed or "tensorflow" in sys.modules)
"""
    write_csv(data := tmp_path / "test.csv", [("the film was great", "good")])
    command = [sys.executable, "-c", program, onnx_path, data]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result, headline, *_ = done.stdout.splitlines()
    assert len(json.loads(result)["explanation"]) == 4 and headline.startswith("accuracy 1.0000")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in JOBS if "translator" not in name])
def test_so_do_the_other_jobs(name, trained_job, onnx_of):
    run, inputs = trained_job(name), inputs_for(name, ["a great film", "noun7 was dull", ""])
    model = lite.load(onnx_of(run))
    found, expected = (one.predict(inputs, explain=True) for one in (model, run))
    assert_same_results(found, expected, scale=1000 if name == "number" else 30)
    assert_same_metrics(tfgcnn.load(onnx_of(run)), run, JOBS[name][0](60, seed=4))
    if name == "number":
        with pytest.raises(UserError, match="gives a number"):
            model.predict_proba(inputs)
