"""When the core is used, and that nothing around it can crash it or change its answers."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import tfgcnn
from tests.core import fuzz
from tests.core.models import content, texts, written
from tests.helpers import MAIN, ROOT, assert_same, make_rows, probabilities, write_csv
from tests.jobs import assert_same_results
from tests.server.helpers import real_server
from tfgcnn import UserError, lite
from tfgcnn.inference import core
from tfgcnn.inference.onnx_file import CORE_KEY, METADATA_KEY, checksum_entry

TEXTS = [text.decode(errors="replace") for text in texts()]
WITHOUT = "import sys; sys.modules.update(tensorflow=None, keras=None, onnxruntime=None)\n"


def python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_commands_need_neither_tensorflow_nor_onnxruntime(run, tmp_path):
    program = """
from flags.cli import main
data = sys.argv[1]
for model in sys.argv[2:]:
    run = f"--run_dir={model}"
    assert not main(["predict", run, f"--input={data}", "--explain", "--json"])
    assert not main(["evaluate", run, f"--test_data={data}", "--target_precision=0.5"])
    assert not main(["suggest", run, f"--input={data}", "--count=2"])
"""
    data = write_csv(tmp_path / "test.csv", make_rows(40, seed=8))
    path = run.export(tmp_path / "model.onnx", format="onnx")
    first = python(WITHOUT + program, data, run.run_dir, path).stdout.partition("\n")[0]
    expected = run.predict([make_rows(40, seed=8)[0][0]], explain=True)[0]
    assert_same_results(json.loads(first), expected)


def test_a_run_is_served_without_tensorflow_with_its_saved_models_answers(run):
    command = [sys.executable, "-c", f"{WITHOUT}import runpy; sys.path.insert(0, {str(ROOT)!r})"]
    command[-1] += f"; runpy.run_path({MAIN[1]!r}, run_name='__main__')"
    with real_server([*command, "serve", f"--run_dir={run.run_dir}"]) as (_, ask):
        answers = ask("/v1/models/model:predict", inputs=TEXTS)["outputs"]
    assert_same(answers["probabilities"], probabilities(tfgcnn.load(run.run_dir / "export"), TEXTS))


def test_an_opened_run_does_everything_after_its_folder_is_gone(run):
    opened = tfgcnn.load(shutil.copytree(run.run_dir, "run"))
    shutil.rmtree("run")
    assert opened._model.predictor.backend.name == "native"
    copy, exported = pickle.loads(pickle.dumps(opened)), opened.export("model.onnx", format="onnx")
    for model in (opened, copy, tfgcnn.load(exported)):
        assert_same(probabilities(model, TEXTS), probabilities(run, TEXTS))
    assert_same(opened.embed(TEXTS[:3]), run.embed(TEXTS[:3]))


def test_without_the_core_the_answers_are_the_same_and_it_says_so_once(tmp_path):
    program = """
import json, pickle, sys
sys.modules["tfgcnn._core"] = None
from tfgcnn import lite
models = [lite.load(sys.argv[1]), lite.load(sys.argv[1]), pickle.load(open(sys.argv[2], "rb"))]
print(json.dumps([[model.backend, model.predict(["a great ka", ""])] for model in models]))
"""
    model = lite.load(written("usual"))
    Path("pickle").write_bytes(pickle.dumps(model))
    done = python(program, tmp_path / "model.onnx", tmp_path / "pickle")
    expected = ["onnxruntime", model.predict(["a great ka", ""])]
    assert_same_results(json.loads(done.stdout), [expected] * 3)
    assert len(done.stderr.splitlines()) == 1 and "has no native core" in done.stderr


def test_a_variable_chooses_the_kernels_or_turns_the_core_off(monkeypatch):
    path = written("usual")
    assert lite.load(path).backend == "native"
    monkeypatch.setenv("TFGCNN_CORE", core.extension().KERNELS[-1])
    assert core.chosen_kernels() == core.extension().KERNELS[-1]
    monkeypatch.setenv("TFGCNN_CORE", "off")
    assert lite.load(path).backend == "onnxruntime"
    monkeypatch.setenv("TFGCNN_CORE", "mmx")
    with pytest.raises(UserError, match=r"TFGCNN_CORE=mmx is not valid.*off"):
        lite.load(path)


def test_overwriting_the_file_changes_nothing():
    expected, model = lite.load(written("deep")).predict(TEXTS), lite.load(written("deep"))
    with Path("model.onnx").open("r+b") as file:
        file.write(bytes(len(content("deep"))))
        file.truncate(9)
    assert model.predict(TEXTS) == pickle.loads(pickle.dumps(model)).predict(TEXTS) == expected


def test_threads_share_one_model_from_its_first_text():
    expected = lite.load(written("deep"), threads=1).predict_proba(TEXTS)
    for _ in range(5):
        model = lite.load("model.onnx")
        with ThreadPoolExecutor(4) as pool:
            assert all(
                (own == expected).all() for own in pool.map(model.predict_proba, [TEXTS] * 8)
            )


def test_other_threads_run_during_a_batch_and_may_empty_its_list():
    model, many = lite.load(written("deep"), threads=1), [f"{text} ka" for text in TEXTS * 60]
    size, ready, interval = len(many), threading.Event(), sys.getswitchinterval()
    thread = threading.Thread(target=lambda: ready.wait() and many.clear())
    thread.start()
    sys.setswitchinterval(1000)  # Now only the core can let it run.
    try:
        ready.set()
        found, left = model._model.core.values(many), len(many)
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert (len(found), left) == (size, 0)
    assert (found[-len(TEXTS) :] == model.predict_proba([f"{text} ka" for text in TEXTS])).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork.")
def test_a_fork_answers_while_other_threads_fill_the_caches(tmp_path):
    program = """
import itertools, os, signal, threading
from tfgcnn import lite
model = lite.load(sys.argv[1], threads=2)
texts = lambda turn: [f"ka{turn}lo{n} mi{n} great " * 9 for n in range(200)]
expected = lite.load(sys.argv[1]).predict_proba(texts(3))
def keep_busy():
    for turn in itertools.count():
        model.predict_proba(texts(turn))
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(10):
    if not os.fork():
        signal.alarm(60)
        os._exit(int((model.predict_proba(texts(3)) != expected).any()))
    assert os.wait()[1] == 0
"""
    python(WITHOUT + program, written("deep", tmp_path / "model.onnx"))


def test_a_callers_strings_do_not_grow():
    text = "".join(["好看", " ka"] * 9)
    size = sys.getsizeof(text)
    lite.load(written("usual")).predict([text])
    assert sys.getsizeof(text) == size


def rewritten(key, change):
    """A file with a right checksum, in which `change` has edited that entry's JSON."""
    model = onnx.load_from_string(content("deep")[: -len(checksum_entry(0))])
    [entry] = [own for own in model.metadata_props if own.key == key]
    change(described := json.loads(entry.value))
    entry.value = json.dumps(described)
    whole = model.SerializeToString()
    Path("bad.onnx").write_bytes(whole + checksum_entry(zlib.crc32(whole)))
    return "bad.onnx"


@pytest.mark.parametrize(
    ("key", "change"),
    [
        (METADATA_KEY, lambda own: own["labels"].pop()),
        (METADATA_KEY, lambda own: own.update(max_length=-1)),
        (METADATA_KEY, lambda own: own.update(target="colour")),
        (METADATA_KEY, lambda own: own.update(pairs=True)),
        (CORE_KEY, lambda own: own.clear()),
        (CORE_KEY, lambda own: own["settings"].update(filters=41)),
        (CORE_KEY, lambda own: own["settings"].update(layers="many")),
        (CORE_KEY, lambda own: own["settings"].update({"words.summed_ids": 10**400})),
        (CORE_KEY, lambda own: own["arrays"].pop("pieces.keys")),
        (CORE_KEY, lambda own: own["arrays"]["linear.table"].update(start=10**6)),
        (CORE_KEY, lambda own: own["arrays"]["linear.table"].update(type="object")),
        (CORE_KEY, lambda own: own["arrays"]["words.keys"].update(shape=[5])),
        (CORE_KEY, lambda own: own["arrays"]["unicode.pool"].update(tensor="linear.table")),
    ],
)
def test_parts_that_do_not_fit_get_one_message(key, change):
    with pytest.raises(UserError, match=r"bad\.onnx: it is damaged"):
        lite.load(rewritten(key, change))


def test_a_short_fuzzing_of_the_loader_and_the_tokenizer():
    outcomes = fuzz.fuzz(written("int8"), rounds=150)
    assert outcomes["refused"] > 30 and outcomes["answered"] > 10
    assert np.isfinite(lite.load("model.onnx").predict_proba(TEXTS)).all()
