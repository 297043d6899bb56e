"""A model that has read only long texts, on short ones."""

import dataclasses
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tests.helpers import assert_same, scanned, train_tiny
from tests.jobs import assert_same_metrics, assert_same_results
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record

WORDS = [f"{a}{b}{c}" for a in "bdkmrt" for b in "aeiou" for c in "ns"]


def make_texts(count, seed, crop=None):
    """Texts of 20 to 24 words, or crops of them. Only label b has a word of its own."""
    generator, rows = random.Random(seed), []
    for label in generator.choices("ab", k=count):
        words = generator.choices(WORDS, k=generator.randrange(20, 25))
        if label == "b":
            words[generator.randrange(len(words))] = "cue"
        rows.append((" ".join(words[: crop and generator.choice(crop)]), label))
    return rows


@pytest.fixture(scope="module")
def run(shared_run):
    rows = make_texts(500, 0)
    return shared_run("long_texts", lambda path: train_tiny(path, rows, valid_fraction=0.2))


def test_two_words_get_calibrated_answers_and_usual_texts_keep_theirs(run):
    short, usual = make_texts(2000, 1, crop=[2]), [text for text, _ in make_texts(20, 2)]
    folder = RunFolder(Path(shutil.copytree(run.run_dir, "plain")))
    dataclasses.replace(read_record(folder), length_factors=None).write(folder)
    plain = tfgcnn.load(folder.path)
    ours, theirs = run.evaluate(short), plain.evaluate(short)
    assert ours["calibration_error"] < 0.1 < 0.2 < theirs["calibration_error"]
    assert ours["loss"] < theirs["loss"]
    assert_same(run.predict_proba(usual), plain.predict_proba(usual))


def test_every_form_of_the_model_has_the_factors(run):
    factors = np.array(read_record(RunFolder(run.run_dir)).length_factors)
    assert factors.shape == (21, 2) and (factors[-1] == 1).all() and (factors[2] != 1).all()
    rows = make_texts(60, 3, crop=range(1, 24))
    texts = ["", *dict(rows)]
    for export in (run.run_dir / "export", run.export("model.onnx", format="onnx")):
        assert_same_results(tfgcnn.load(export).predict(texts), run.predict(texts))
    in_training = run._model.measure(run._model.batches_of(scanned(rows)))
    assert_same_metrics(in_training, run.evaluate(rows))
