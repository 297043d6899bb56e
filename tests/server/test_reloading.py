"""Picking up a new version while serving."""

import asyncio
import gc
import shutil
import threading
import weakref
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

from tests.server.helpers import FakeModel, ask, get, metrics_of, post, until
from tfgcnn.base.errors import UserError
from tfgcnn.export.loading import LoadedExport
from tfgcnn.server import reloader
from tfgcnn.server.app import App
from tfgcnn.server.versions import NumberedFolders, OneFile, OneFolder


@pytest.fixture(autouse=True)
def frozen_objects_stay_frozen(monkeypatch):
    """Walking all of TensorFlow's objects would take longer than these tests do."""
    monkeypatch.setattr(reloader, "gc", mock.Mock())


def load_word(path):
    """A model that answers every text with the word in its file."""
    if not (word := (path / "word" if path.is_dir() else path).read_text()):
        raise UserError(f"{path} is damaged.")
    return FakeModel(lambda request: {"word": [word] * request.size}, labels=list(word))


def write(path, word):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(word)


def started(source, load=load_word):
    version = source.after(None)[0]
    server = App("model", version.number, load(version.path))
    return server, reloader.Reloader(server, source, load, version)


def settled(server, watcher):
    """Gives the version served, and its answer."""
    for _ in range(4):
        watcher.poll()
    version = get(server, "/v1/models/model")["model_version_status"][0]["version"]
    assert metrics_of(server)["tfgcnn_model_version"] == int(version)
    outputs = post(server, inputs={"text": ["a"], "text_pair": ["b"]})[1]["outputs"]
    return int(version), (outputs["classes"] if isinstance(outputs, dict) else outputs)[0]


def test_the_highest_good_folder_is_served_and_a_bad_one_is_reported_once(capsys):
    write("models/2/word", "two")
    server, watcher = started(NumberedFolders(Path("models")))
    for name, word in {"1": "one", ".partial-3": "three", "10": ""}.items():
        write(f"models/{name}/word", word)
    assert settled(server, watcher) == (2, "two")
    write("models/009/word", "nine")
    assert settled(server, watcher) == (9, "nine")
    assert capsys.readouterr().err.splitlines() == [
        f"Still serving version 2. {Path('models/10')} is damaged.",
        f"Now serving {Path('models/009')} as version 9.",
    ]
    assert metrics_of(server)["tfgcnn_failed_reloads_total"] == 1
    write("models/10/word", "ten")
    assert settled(server, watcher) == (10, "ten")
    shutil.rmtree("models")
    assert settled(server, watcher) == (10, "ten")


def test_a_named_version_stays():
    write("models/4/word", "four")
    server, watcher = started(OneFolder(Path("models/4")))
    write("models/5/word", "five")
    assert settled(server, watcher) == (4, "four")


def test_a_file_is_loaded_only_once_it_has_stopped_changing(capsys):
    write("model", "old")
    server, watcher = started(OneFile(Path("model")))
    Path("model").unlink()
    assert settled(server, watcher) == (1, "old")
    for word in ("", "n", "ne", "newer"):
        write("model", word)
        watcher.poll()
        assert server.servable.version == 1
    assert settled(server, watcher) == (2, "newer")
    assert capsys.readouterr().err == "Now serving model as version 2.\n"


def test_a_file_that_changes_while_it_is_loaded_is_loaded_again():
    def load(path):
        model = load_word(path)
        if path.read_text() == "half":
            path.write_text("whole")
        return model

    write("model", "old")
    server, watcher = started(OneFile(Path("model")), load)
    write("model", "half")
    assert settled(server, watcher) == (2, "whole")


def test_a_request_in_flight_ends_on_the_old_version_which_is_then_freed():
    busy, free = threading.Event(), threading.Event()

    def slow(request):
        busy.set()
        assert free.wait(60)
        return {"word": ["old"]}

    async def across_a_swap():
        first = asyncio.create_task(ask(server, {"instances": ["a"]}))
        await asyncio.to_thread(busy.wait)
        write("model", "newer")
        for _ in range(3):
            watcher.poll()
        second = await ask(server, {"instances": ["a"]})
        free.set()
        return await first, second

    write("model", "old")
    models = [FakeModel(slow)]
    old = weakref.ref(models[0])
    server, watcher = started(
        OneFile(Path("model")), lambda path: models.pop() if models else load_word(path)
    )
    answers = asyncio.run(across_a_swap())
    assert answers == ((200, {"predictions": ["old"]}), (200, {"predictions": ["newer"]}))
    assert old() is not None
    watcher.poll()
    assert old() is None


def test_the_thread_polls_on_after_any_failure_to_load(monkeypatch, capsys):
    monkeypatch.setattr(reloader, "SECONDS_BETWEEN_POLLS", 0.01)
    write("models/1/word", "one")
    server, watcher = started(NumberedFolders(Path("models")))
    with watcher.polling():
        Path("models/2").mkdir()
        until(lambda: metrics_of(server)["tfgcnn_failed_reloads_total"])
        write("models/2/word", "two")
        until(lambda: server.servable.version == 2)
    assert "Still serving version 1. Cannot load" in capsys.readouterr().err


@pytest.mark.slow
def test_a_saved_model_gives_way_to_one_with_other_labels(run, trained_job, monkeypatch, capsys):
    monkeypatch.setattr(reloader, "gc", gc)
    other = trained_job("pairs")
    shutil.copytree(run.run_dir / "export", "models")
    earlier = weakref.WeakSet(one for one in gc.get_objects() if issubclass(type(one), tf.Graph))
    server, watcher = started(NumberedFolders(Path("models")), LoadedExport)
    graphs = [one for one in gc.get_objects() if issubclass(type(one), tf.Graph)]
    old = [weakref.ref(graph) for graph in graphs if graph not in earlier]
    del graphs
    table = server.servable._model._loaded.signatures["serving_default"].captured_inputs[0]
    assert tf.raw_ops.LookupTableSizeV2(table_handle=table) > 0
    gc.freeze()
    capsys.readouterr()
    shutil.copytree(other.run_dir / "export/1", "models/2")
    weights = next(Path("models/2/variables").glob("*.data-*"))
    whole = weights.read_bytes()
    weights.write_bytes(whole[: len(whole) // 2])
    assert settled(server, watcher)[1] == list(run.labels)
    assert len(capsys.readouterr().err.splitlines()) == 1
    weights.write_bytes(whole)
    assert settled(server, watcher)[1] == list(other.labels) != list(run.labels)
    assert old and not [graph for graph in old if graph()]
    with pytest.raises(tf.errors.NotFoundError):
        tf.raw_ops.LookupTableSizeV2(table_handle=table)
