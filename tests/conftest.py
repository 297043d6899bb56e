import functools
import gc
import io
import os
import sys
from pathlib import Path
from typing import NamedTuple

import filelock
import hypothesis
import pytest

import tfgcnn
from flags.cli import main
from tests.helpers import (
    CLASSIFIERS,
    LANGUAGE_MODELS,
    SHARED,
    STARTS,
    make_rows,
    slow_but,
    train_tiny,
    train_tiny_lm,
    write_csv,
    write_vectors,
)
from tests.jobs import mixed_rows, train_job
from tfgcnn.base import files, tf_setup
from tfgcnn.settings.training_flags import DeviceConfig

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")
OPEN_RUNS = {}  # The shared runs that this process has open, by folder.


def pytest_collectstart(collector):
    """The tests of the data readers run without TensorFlow, but for those of its data sets."""
    path = collector.path
    is_of_data = path.parent == Path(__file__).parent / "data" and path.stem != "test_tfds"
    if isinstance(collector, pytest.Module) and not is_of_data:
        start_tensorflow()


@functools.cache
def start_tensorflow():
    tf_setup.load_tensorflow()
    import tensorflow as tf

    from tfgcnn.engine.training.devices import configure_devices

    tf.config.threading.set_intra_op_parallelism_threads(1)  # The models are too small for more.
    configure_devices(DeviceConfig(device="cpu", replicas=3))  # Only before the first op.
    gc.freeze()  # Or each collection walks all of TensorFlow's own objects.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFGCNN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def private_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Gives a path that `make` has filled, once for all the test processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"

    def get(name, make):
        with filelock.FileLock(folder / f"{name}.lock"):
            if not (folder / f"{name}.done").exists():
                files.remove(folder / name)
                make(folder / name)
                (folder / f"{name}.done").touch()
        return folder / name

    return get


@pytest.fixture(scope="session")
def shared_run(shared):
    """Tests must not change its folder. The process that trains it keeps what it has traced."""

    def get(name, train):
        folder = shared(name, lambda run_dir: OPEN_RUNS.update({run_dir: train(run_dir)}))
        return OPEN_RUNS.get(folder) or OPEN_RUNS.setdefault(folder, tfgcnn.load(folder))

    return get


@pytest.fixture(scope="session")
def train_csv(shared):
    return shared("train.csv", lambda path: write_csv(path, make_rows()))


@pytest.fixture(scope="session")
def flags_of(shared, trained_lm):
    """Gives the flags for one of CLASSIFIERS, or for gate_cnn with one of STARTS."""

    def get(name):
        if name == "init_from":
            return {"init_from": trained_lm("gate_cnn").run_dir}
        if name == "embeddings":
            return {"embeddings": shared("glove.txt", write_vectors)}
        return {"model": name}

    return get


@pytest.fixture(scope="session")
def trained(shared_run, train_csv, flags_of):
    """Gives the one shared run of a classifier."""
    return lambda name: shared_run(
        name, lambda run_dir: train_tiny(run_dir, train_csv, **SHARED, **flags_of(name))
    )


@pytest.fixture
def run(trained):
    return trained("gate_cnn")


@pytest.fixture(params=CLASSIFIERS)
def model_name(request):
    return request.param


@pytest.fixture(params=slow_but(["gate_cnn", "lstm"], [*CLASSIFIERS, *STARTS]))
def any_classifier(request, trained):
    return trained(request.param)


@pytest.fixture(scope="session")
def trained_lm(shared_run):
    """Gives the one shared run of a language model."""

    def get(model, tokens="whitespace", context="stream"):
        flags = {"model": model, "tokens": tokens, "context": context, "max_steps": 60}
        return shared_run(f"{model}-{tokens}-{context}", lambda path: train_tiny_lm(path, **flags))

    return get


@pytest.fixture(params=LANGUAGE_MODELS)
def lm_name(request):
    return request.param


@pytest.fixture(scope="session")
def trained_job(shared_run):
    """Gives the one shared run of one of JOBS."""

    def get(name):
        flags = {**SHARED, "epochs": 20, "eval_every": 250} if "translator" in name else SHARED
        return shared_run(name, lambda run_dir: train_job(name, run_dir, **flags))

    return get


@pytest.fixture(scope="session")
def careful(shared_run):
    """The one shared run that has chosen its thresholds."""
    flags = {"reject_label": "OOS", "target_precision": 0.9, "epochs": 4, "refit": True}
    flags |= {"valid_fraction": 0.4, "test_data": mixed_rows(300, 1)}
    return shared_run("careful", lambda path: train_tiny(path, mixed_rows(1200, 0), **flags))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, which need not open a shared run again."""

    def load(run_dir=None, *, device="auto", replicas=None, really=tfgcnn.load):
        opened = (
            OPEN_RUNS.get(Path(run_dir or "")) if (device, replicas) == ("auto", None) else None
        )
        return opened or really(run_dir, device=device, replicas=replicas)

    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(tfgcnn, "load", load)
            status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call
