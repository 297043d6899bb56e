import pkgutil
import sys

import pytest

import tfgcnn.teacher
from tests.teacher.helpers import StandIn, write_data, write_model
from tfgcnn.teacher import hub, labelling, process


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """The teacher runs in this process, with no PyTorch, on an empty cache."""
    fake = StandIn()
    monkeypatch.setenv("TFGCNN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "tfgcnn.teacher.transformer", fake)
    monkeypatch.setattr(tfgcnn.teacher, "transformer", fake, raising=False)
    monkeypatch.setattr(hub, "LIBRARIES", ())
    monkeypatch.setattr(process, "run", lambda job: pkgutil.resolve_name(job.work)(job))
    monkeypatch.setattr(labelling, "_speed", lambda model, texts: 100.0)
    return fake


@pytest.fixture
def flags(stand_in, tmp_path):
    return {**write_data(tmp_path / "data"), "teacher": write_model(tmp_path / "model")}
