import pytest

from tests.teacher.helpers import standing_in, write_data, write_model


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """It starts with an empty cache."""
    monkeypatch.setenv("TFGCNN_CACHE", str(tmp_path / "cache"))
    with standing_in() as fake:
        yield fake


@pytest.fixture
def flags(stand_in, tmp_path):
    return {**write_data(tmp_path / "data"), "teacher": write_model(tmp_path / "model")}
