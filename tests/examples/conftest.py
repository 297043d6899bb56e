import functools
import shutil

import onnx
import pytest

import tfgcnn
from tests.examples.callers import EXAMPLES, TEXTS, Case, call, new_environment, program
from tests.helpers import ROOT
from tests.jobs import inputs_for, mixed_rows


@pytest.fixture(scope="session")
def case(shared, trained, trained_job, careful):
    """Gives the Case of one of KINDS."""

    def export(run, kind, **flags):
        return shared(f"example-{kind}.onnx", lambda path: run.export(path, format="onnx", **flags))

    @functools.cache
    def get(kind):
        if kind == "per_label":
            flags = {"target_precision": 0.95, "per_label": True, "valid_data": mixed_rows(1500, 2)}
            path, rows = export(careful, kind, **flags), [*TEXTS, *dict(mixed_rows(60, 3))]
            return Case(path, rows, tfgcnn.load(path).predict(rows))
        run = trained("gate_cnn") if kind in ("label", "cascade") else trained_job(kind)
        rows = inputs_for(kind, TEXTS)
        if kind == "cascade":  # Its answers are not quite the run's, so Python's are the measure.
            path = export(run, kind, cascade=True, quantize=True)
            return Case(path, rows, tfgcnn.load(path).predict(rows))
        flags = {"threshold": 0.8} if kind == "label" else {}
        return Case(export(run, kind, **flags), rows, run.predict(rows, **flags))

    return get


@pytest.fixture
def damaged(case, tmp_path_factory):
    """Gives a file with one kind of DAMAGE."""

    def get(damage):
        content = bytearray(case("label").path.read_bytes())
        model = onnx.load_from_string(bytes(content))
        if damage == "cut":
            del content[len(content) // 2 :]
        elif damage == "flipped":
            weights = (own.raw_data for own in model.graph.initializer if own.data_type == 1)
            content[content.index(max(weights, key=len))] ^= 1
        elif damage == "newer":
            content = content.replace(b'"format_version": 2', b'"format_version": 9')
        else:
            model.ClearField("metadata_props")
            content = model.SerializeToString()
        path = tmp_path_factory.mktemp("file") / "model.onnx"  # Messages quote its name.
        path.write_bytes(content)
        return path

    return get


@pytest.fixture(scope="session")
def javascript(shared):
    """A copy of that example's folder, after `npm install`."""
    npm = program("npm")

    def install(folder):
        ignore = shutil.ignore_patterns("node_modules")
        shutil.copytree(EXAMPLES / "javascript", folder, ignore=ignore)
        call(npm, "install", "--prefer-offline", "--no-audit", cwd=folder)

    return shared("javascript", install)


@pytest.fixture(scope="session")
def spark_environment(shared):
    """It has tfgcnn-lite and Spark, and no TensorFlow."""
    program("java")
    wanted = ROOT / "lite", "-r", EXAMPLES / "spark/requirements.txt"
    return shared("spark", lambda folder: new_environment(folder, *wanted))
