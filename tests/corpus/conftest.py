import json

import pytest


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("tfgcnn.corpus.lines.BLOCK_BYTES", 700)
    monkeypatch.setattr("tfgcnn.data.formats.parquet._BATCH_ROWS", 7)


@pytest.fixture
def sift(cli, run):
    """Runs a command from `shards` to `kept`. Returns its JSON, or if it fails its notes."""

    def call(*flags, command="filter", fails=False):
        labels = ["--keep_labels=good"] if command == "filter" else []
        paths = f"--run_dir={run.run_dir}", "--input=shards", "--output=kept"
        done = cli(command, *paths, *labels, "--json", *flags)
        assert done.status == (1 if fails else 0), done.err
        return done.err if fails else json.loads(done.out)

    return call


@pytest.fixture
def onnx_path(shared, run):
    return shared("gate_cnn-inference.onnx", lambda path: run.export(path, format="onnx"))
