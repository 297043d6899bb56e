import functools
import io
import sys
from typing import NamedTuple

import hypothesis
import pytest

from flags.cli import main
from tests.helpers import (
    CLASSIFIERS,
    LANGUAGE_MODELS,
    STARTS,
    make_rows,
    train_tiny,
    train_tiny_lm,
    write_csv,
    write_vectors,
)
from tests.jobs import train_job
from tfgcnn.base import tf_setup
from tfgcnn.settings.training_flags import DeviceConfig

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    tf_setup.load_tensorflow()
    from tfgcnn.engine.training.devices import choose_devices

    # Logical devices can be made only before TensorFlow's first op.
    choose_devices(DeviceConfig(device="cpu", replicas=3))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFGCNN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def private_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def train_csv(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("data") / "train.csv", make_rows())


@pytest.fixture(scope="session")
def flags_of(tmp_path_factory, trained_lm):
    """Gives the flags for one of CLASSIFIERS, or for gate_cnn with one of STARTS."""
    vectors = write_vectors(tmp_path_factory.mktemp("vectors") / "glove.txt")

    def get(name):
        if name == "init_from":
            return {"init_from": trained_lm("gate_cnn").run_dir}
        return {"embeddings": vectors} if name == "embeddings" else {"model": name}

    return get


@pytest.fixture(scope="session")
def trained(tmp_path_factory, train_csv, flags_of):
    """Gives the one shared run of a model. Tests must not change its folder."""

    @functools.cache
    def get(name):
        flags = {"epochs": 8, "patience": 0, "max_length": 500, **flags_of(name)}
        return train_tiny(tmp_path_factory.mktemp(name), train_csv, **flags)

    return get


@pytest.fixture
def run(trained):
    return trained("gate_cnn")


@pytest.fixture(params=CLASSIFIERS)
def model_name(request):
    return request.param


@pytest.fixture(params=[*CLASSIFIERS, *STARTS])
def any_classifier(request, trained):
    return trained(request.param)


@pytest.fixture(scope="session")
def trained_lm(tmp_path_factory):
    """Gives the one shared run of a language model. Tests must not change its folder."""

    @functools.cache
    def get(model, tokens="whitespace", context="stream"):
        flags = {"model": model, "tokens": tokens, "context": context, "max_steps": 60}
        return train_tiny_lm(tmp_path_factory.mktemp(model), **flags)

    return get


@pytest.fixture(params=LANGUAGE_MODELS)
def lm_name(request):
    return request.param


@pytest.fixture(scope="session")
def trained_job(tmp_path_factory):
    """Gives the one shared run of one of JOBS. Tests must not change its folder."""

    @functools.cache
    def get(name):
        flags = {"epochs": 20, "eval_every": 250} if "translator" in name else {"epochs": 8}
        return train_job(name, tmp_path_factory.mktemp(name), patience=0, max_length=500, **flags)

    return get


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process."""

    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call
