"""Serving what `export` writes: a folder of versions, one version, or an .onnx file."""

import concurrent.futures
import shutil
import threading
from pathlib import Path
from unittest import mock

import pytest

from tests.helpers import MAIN, ODD_TEXTS, ROOT
from tests.jobs import assert_same_results
from tests.server.helpers import PREDICT, get, post, real_server, until
from tfgcnn.export.loading import LoadedExport
from tfgcnn.inference.onnx_model import OnnxModel
from tfgcnn.server.app import App
from tfgcnn.server.served_classifier import ServedClassifier

STORED = ROOT / "tests/stored_runs/format-1/classify/run/export"


@pytest.mark.parametrize(("given", "version"), [("models", 12), ("models/3", 3)])
def test_an_exports_folder_is_served_even_one_that_the_first_release_wrote(
    cli, monkeypatch, given, version
):
    for number in (3, 12):
        shutil.copytree(STORED / "1", f"models/{number}")
    Path("models/13").mkdir()  # Nothing has been copied into it yet.
    monkeypatch.setattr("tfgcnn.server.http_server.HttpServer", http := mock.Mock())
    done = cli("serve", f"--run_dir={given}", "--port=0")
    assert done.status == 0 and done.err.startswith(f"Serving {Path('models', str(version))} at")
    server = http.call_args.args[0]
    assert server.servable.version == version
    assert len(post(server, instances=["a"], top_k=1)[1]["predictions"][0]["classes"]) == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--run_dir=missing.onnx"], "Cannot read missing.onnx"),
        (["--run_dir=foreign.onnx"], "not a model that tfgcnn exported"),
        (["--run_dir=foreign.onnx", "--device=gpu"], "served on the CPU"),
    ],
)
def test_a_file_that_cannot_be_served_gets_one_message(cli, flags, cause):
    Path("foreign.onnx").write_text("Not a model.")
    done = cli("serve", *flags, "--port=0")
    assert done.status == 1 and cause in done.err and len(done.err.splitlines()) == 1


def tensors_of(server):
    definitions = get(server, "/v1/models/model/metadata")["metadata"]["signature_def"]
    signature = definitions["signature_def"]["serving_default"]
    for tensor in (*signature["inputs"].values(), *signature["outputs"].values()):
        del tensor["name"]
    return signature


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "flags"),
    [
        ("pairs", {}),
        ("soft", {"threshold": 0.6}),
        ("multi_label", {}),
        ("multi_label", {"threshold": 0.1}),
        ("number", {}),
    ],
)
def test_an_onnx_file_answers_as_the_saved_model_does(trained_job, job, flags):
    run = trained_job(job)
    saved = App("model", 1, LoadedExport(run.export("saved", **flags)))
    onnx = App(
        "model", 1, ServedClassifier(OnnxModel(run.export("model.onnx", format="onnx", **flags)))
    )
    assert tensors_of(onnx) == tensors_of(saved)
    texts = [*ODD_TEXTS, *run._model.lexicon.vocabulary.words[2:20]]
    rows = [{"text": text, "text_pair": "noun1"} for text in texts] if job == "pairs" else texts
    for top_k in (None, 2):
        ours, theirs = (post(server, instances=rows, top_k=top_k) for server in (onnx, saved))
        assert ours[0] == theirs[0] == (400 if top_k and job == "number" else 200)
        assert_same_results(ours[1], theirs[1])


@pytest.mark.slow
def test_a_real_server_swaps_files_under_load_and_never_imports_tensorflow(
    run, trained_job, monkeypatch
):
    other, stop = trained_job("pairs"), threading.Event()
    run.export("model.onnx", format="onnx")
    whole = other.export("other.onnx", format="onnx").read_bytes()
    Path("hidden").mkdir()
    Path("hidden/tensorflow.py").write_text("raise SystemExit('TensorFlow was imported.')")
    monkeypatch.setenv("PYTHONPATH", "hidden")
    command = [*MAIN, "serve", "--run_dir=model.onnx"]
    seen = set()

    def client():
        while not stop.is_set():
            answer = ask(PREDICT, inputs={"text": ["great"], "text_pair": ["for the second model"]})
            seen.add(tuple(answer["outputs"]["classes"][0]))

    with real_server(command) as (server, ask), concurrent.futures.ThreadPoolExecutor() as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            until(lambda: seen)
            Path("model.onnx").write_bytes(whole[: len(whole) // 2])
            assert server.stderr.readline().startswith("Still serving version 1. Cannot read")
            Path("model.onnx").write_bytes(whole)
            assert server.stderr.readline() == "Now serving model.onnx as version 2.\n"
            until(lambda: len(seen) == 2)
        finally:
            stop.set()
        assert [one.exception() for one in clients] == [None] * 4
    assert seen == {tuple(run.labels), tuple(other.labels)}
