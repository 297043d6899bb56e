"""Loading an .onnx file, and running it in onnxruntime, in chunks."""

import dataclasses
import os
import pickle
import shutil
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.helpers import ROOT, assert_same, make_rows, probabilities
from tfgcnn import UserError
from tfgcnn.base.formatting import utf8
from tfgcnn.inference import onnx_model
from tfgcnn.inference.loading import open_onnx
from tfgcnn.inference.onnx_file import checksum_entry
from tfgcnn.inference.onnx_model import OnnxModel

TEXTS = utf8(text for text, _ in make_rows(90, seed=7))


@pytest.fixture(autouse=True)
def without_the_core(request, monkeypatch):
    if "bad_file" not in request.node.name:
        monkeypatch.setenv("TFGCNN_CORE", "off")


def watched(model, monkeypatch):
    """Returns a list that gets the bytes of each call of the graph."""
    sizes, really = [], model._session.run

    def run(names, inputs):
        sizes.append(len(inputs["text"]) + len(inputs.get("text_pair", ())))
        return really(names, inputs)

    monkeypatch.setattr(model._session, "run", run)
    return sizes


def chances(model, texts=TEXTS):
    return model.scores(texts).values


@pytest.mark.parametrize("threads", [1, 3])
def test_chunks_change_no_answer(onnx_path, monkeypatch, threads):
    model = OnnxModel(onnx_path, threads)
    expected, sizes = chances(model), watched(model, monkeypatch)
    monkeypatch.setattr(onnx_model, "_CHUNK_BYTES", 200)
    assert_same(chances(model), expected)
    assert len(sizes) > 5 and max(sizes) <= 200
    assert chances(model, []).shape == (0, 3)


def test_a_wide_model_gets_smaller_chunks(onnx_path, monkeypatch):
    model = OnnxModel(onnx_path, 1)
    model.metadata = dataclasses.replace(model.metadata, channels=300)
    sizes = watched(model, monkeypatch)
    model.scores([b"a warm film"] * 10_000)
    assert max(sizes) <= onnx_model._CHUNK_BYTES // 4 < sum(sizes)


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_one_gets_its_answers(onnx_path):
    program = (
        "import sys, threading; from tfgcnn import lite; m = lite.load(sys.argv[1], threads=2)\n"
        "def ask(): threading.main_thread().join(); print(len(m.predict(['a film'] * 9000)))\n"
        "threading.Thread(target=ask).start()"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, onnx_path], cwd=ROOT) == b"9000\n"
    )


@pytest.mark.parametrize("piece", ["great film, ", "好é", " " * 150 + "dull"])
def test_a_long_text_is_answered_exactly_from_its_start(run, onnx_path, monkeypatch, piece):
    model, text = OnnxModel(onnx_path), piece * (3_000_000 // len(piece))
    sizes = watched(model, monkeypatch)
    outputs = model.scores([b"okay", text.encode(), b""])
    assert outputs.truncated.tolist() == [False, True, False]
    assert_same(outputs.values, probabilities(run, ["okay", piece * 600, ""]))
    assert max(sizes) < 200_000


def test_a_text_of_few_tokens_is_cut_at_the_hard_limit(onnx_path, monkeypatch):
    model = OnnxModel(onnx_path)
    monkeypatch.setattr(onnx_model, "MOST_TEXT_BYTES", limit := 4 * onnx_model._CHUNK_BYTES)
    outputs = model.scores([b"great" + b" " * size + b"dull" for size in (limit - 9, limit)])
    assert outputs.truncated.tolist() == [False, True]
    assert_same(outputs.values, chances(model, [b"great dull", b"great"]))


@pytest.mark.slow
def test_each_text_of_a_pair_is_cut_by_itself(onnx_of, trained_job):
    run = trained_job("pairs")
    rows = [("noun7 " * 20_000, " " * 100_000 + "noun7"), ("noun3", "the noun3 " * 20_000)]
    outputs = OnnxModel(onnx_of(run)).scores(*map(utf8, zip(*rows, strict=True)))
    assert_same(outputs.values, probabilities(run, rows))


def test_threads_can_share_it(onnx_path):
    model = OnnxModel(onnx_path)
    with ThreadPoolExecutor(4) as pool:
        each = list(pool.map(lambda text: chances(model, [text]), TEXTS))
    assert_same(np.concatenate(each), chances(model))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork.")
def test_it_answers_after_a_fork(onnx_path):
    program = """
import os, signal, sys
from tfgcnn.inference.onnx_model import OnnxModel
model, texts = OnnxModel(sys.argv[1], threads=2), [b"a great film " * 9] * 1000
before = model.scores(texts).values
if not os.fork():
    signal.alarm(60)
    os._exit(int((model.scores(texts).values != before).any()))
sys.exit(os.wait()[1] != 0)
"""
    assert subprocess.run([sys.executable, "-c", program, onnx_path], cwd=ROOT).returncode == 0


FORK_DURING_A_CALL = """
import os, signal, sys, threading
from tfgcnn import lite
from tfgcnn.inference.onnx_model import onnxruntime

path, method = sys.argv[1:]
really = getattr(onnxruntime.InferenceSession, method)
inside, forking, native_lock = threading.Event(), threading.Event(), threading.Lock()

def holding_a_lock(*arguments, **options):
    with native_lock:
        inside.set()
        forking.wait()
        return really(*arguments, **options)

def ask():
    return lite.load(path).predict(["a great film"])

setattr(onnxruntime.InferenceSession, method, holding_a_lock)
os.register_at_fork(before=forking.set)
threading.Thread(target=ask).start()
inside.wait()
signal.alarm(60)
if not os.fork():
    signal.alarm(60)
    os._exit(native_lock.locked() or len(ask()) != 1)
sys.exit(os.wait()[1] != 0 or len(ask()) != 1)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork.")
@pytest.mark.parametrize("method", ["__init__", "run"])
def test_a_fork_inherits_no_lock_of_another_threads_call(onnx_path, method):
    command = [sys.executable, "-c", FORK_DURING_A_CALL, onnx_path, method]
    assert subprocess.run(command, cwd=ROOT).returncode == 0


def test_a_pickle_holds_the_model(onnx_path):
    model = OnnxModel(shutil.copy(onnx_path, "model.onnx"))
    Path("model.onnx").unlink()
    copy = pickle.loads(pickle.dumps(model))
    assert_same(chances(pickle.loads(pickle.dumps(copy))), chances(model))


@pytest.mark.skipif(sys.platform == "win32", reason="There it holds the bytes.")
def test_a_file_that_was_overwritten_is_not_pickled(onnx_path):
    model = OnnxModel(shutil.copy(onnx_path, "model.onnx"))
    Path("model.onnx").write_bytes(b"another")
    assert chances(model).shape == (len(TEXTS), 3)
    with pytest.raises(UserError, match="overwritten after it was loaded"):
        pickle.dumps(model)


def test_any_name_will_do(onnx_path):
    for name in ("model.ort", "模型 [1]", os.fsdecode(b"\xff.onnx"))[
        : 2 + (sys.platform == "linux")
    ]:
        assert chances(OnnxModel(shutil.copy(onnx_path, name))).shape == (len(TEXTS), 3)


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def foreign(content):
    model = onnx.load_from_string(content)
    model.ClearField("metadata_props")
    model.producer_name = "other"
    return model.SerializeToString()


def of_a_later_opset(content):
    model = onnx.load_from_string(content[: -len(checksum_entry(0))])
    model.opset_import[0].version = 999
    return (content := model.SerializeToString()) + checksum_entry(zlib.crc32(content))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[: len(content) // 2], "is damaged or incomplete. Copy it"),
        (lambda content: content[:-1], "is damaged"),
        (lambda content: b"", "is damaged"),
        (flipped, "is damaged"),
        (foreign, "is not a model that tfgcnn exported"),
        (lambda content: b"text,label\nfine,good\n", "is not a model that tfgcnn exported"),
        (
            lambda content: content.replace(b'"format_version": 2', b'"format_version": 7'),
            "has format version 7, but this release reads up to 2. Upgrade",
        ),
        (of_a_later_opset, "Upgrade onnxruntime"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_gets_one_message(onnx_path, capfd, change, message):
    if change:
        Path("bad.onnx").write_bytes(change(onnx_path.read_bytes()))
    for load in (OnnxModel, open_onnx)[: 1 if change is of_a_later_opset else 2]:
        with pytest.raises(UserError, match=rf"bad\.onnx.*{message}"):
            load("bad.onnx")
    assert capfd.readouterr() == ("", "")
