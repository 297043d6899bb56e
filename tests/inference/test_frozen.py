"""Freezing a run, and the Unicode tables that it keeps."""

import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from tests.helpers import ROOT, assert_identical_arrays, assert_same, probabilities
from tfgcnn.base import files
from tfgcnn.engine.text import probing, unicode_tables
from tfgcnn.inference import keys, word_sums
from tfgcnn.inference.quantized import Quantized
from tfgcnn.tasks.classify.features.keys import KeyTable, spans
from tfgcnn.tasks.classify.features.pieces import cut_into_pieces

FREEZE_WITHOUT_TENSORFLOW = """
import sys
from pathlib import Path
sys.modules.update(tensorflow=None, keras=None)  # Importing either now fails.
import numpy as np
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.tasks.classify.freezing import freeze
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
record = read_record(folder := RunFolder(Path(sys.argv[1])))
lexicon, checkpoint = ClassifierLexicon.with_best_weights(folder, record)
frozen = freeze(record, lexicon, checkpoint.arrays)
np.savez(sys.argv[2], **frozen.weights, **frozen.lookups)
"""
WARNING = "was trained with other Unicode tables"


def test_freezing_a_new_run_needs_no_tensorflow(run, tmp_path):
    command = [sys.executable, "-c", FREEZE_WITHOUT_TENSORFLOW, run.run_dir, tmp_path / "a.npz"]
    subprocess.run(command, cwd=ROOT, check=True)
    frozen = run._model.frozen()
    found = files.read_arrays(tmp_path / "a.npz")
    assert_identical_arrays(found, {**frozen.weights, **frozen.lookups})
    assert not any(name.startswith(("mix.", "linear.log_")) for name in found)


def test_quantizing_gives_another_classifier_and_leaves_the_first(run):
    whole = run._model.frozen()
    small = whole.quantized()
    assert small.weights.keys() == whole.weights.keys()
    assert isinstance(small.weights["linear.table"], Quantized)
    assert isinstance(whole.weights["linear.table"], np.ndarray)
    assert small.weight_bytes < 0.55 * whole.weight_bytes


@given(st.lists(st.text("abé😀", max_size=35), min_size=1, max_size=5), st.integers(0, 9))
def test_a_words_runs_and_pieces_are_those_that_tensorflow_finds(words, seed):
    known = np.unique(np.r_[1, spans(tf.constant(words), 1, keys.LONGEST_SPAN).keys])
    known = np.array(random.Random(seed).sample(known.tolist(), min(len(known), 1 + 8 * seed)))
    ours, theirs = word_sums.SortedKeys(known), KeyTable(known)
    runs = spans(tf.constant(words), *keys.CHARACTER_NGRAMS)
    rows = theirs(runs.keys).numpy()
    found = word_sums.runs_of(words, ours)
    assert found.rows.tolist() == rows[rows >= 0].tolist()
    assert found.words.tolist() == runs.words.numpy()[rows >= 0].tolist()
    expected = [part.numpy().tolist() for part in cut_into_pieces(tf.constant(words), theirs)]
    assert [part.tolist() for part in word_sums.pieces_of(words, ours)[:2]] == expected


@pytest.mark.slow
def test_the_installed_tensorflow_has_the_released_tables():
    released = unicode_tables.released_tables()
    assert_identical_arrays(probing.probed_tables()._asdict(), released._asdict())
    assert tf.__version__ in unicode_tables.CHECKED_VERSIONS, "they are the same, so list it"


@pytest.fixture
def newer_tensorflow(monkeypatch, tmp_path):
    """Makes the installed version one that was never checked, and that has the given tables."""
    asked = []

    def install(tables):
        monkeypatch.setenv("TFGCNN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(unicode_tables, "CHECKED_VERSIONS", ())
        monkeypatch.setattr(probing, "probed_tables", lambda: asked.append(1) or tables)
        return asked

    return install


def without_lower_case_of(letter):
    tables = unicode_tables.released_tables()
    return tables._replace(lower=np.where(tables.upper == ord(letter), tables.upper, tables.lower))


def test_an_unchecked_tensorflow_is_asked_once_and_the_same_tables_pass(
    run, newer_tensorflow, capsys
):
    asked = newer_tensorflow(unicode_tables.released_tables())
    for _ in range(2):
        tfgcnn.load(run.run_dir).embed(["a film"])
    assert len(asked) == 1 and WARNING not in capsys.readouterr().err


def test_changed_tables_are_noticed_in_a_run_an_older_run_and_a_saved_model(
    run, newer_tensorflow, capsys
):
    newer_tensorflow(without_lower_case_of("G"))
    older = ROOT / "tests/stored_runs/format-2/classify/run"
    for path in (older, run.run_dir / "export/1"):
        tfgcnn.load(path)
        assert f"{path} {WARNING}" in capsys.readouterr().err
    exported = tfgcnn.load(tfgcnn.load(run.run_dir).export("model.onnx", format="onnx"))
    assert f"{run.run_dir} {WARNING}" in capsys.readouterr().err
    assert_same(probabilities(exported, ["Great"]), probabilities(run, ["great"]))


def test_a_run_keeps_the_tables_that_it_was_trained_with(run, capsys):
    shutil.copytree(run.run_dir, "run")
    path, other = tfgcnn.load("run").run_dir / "features.npz", without_lower_case_of("Ж")
    assert WARNING not in capsys.readouterr().err
    files.write_arrays(path, {**files.read_arrays(path), **unicode_tables.as_arrays(other)})
    assert tfgcnn.load("run")._model.frozen().unicode.checksum() == other.checksum()
    assert WARNING in capsys.readouterr().err
