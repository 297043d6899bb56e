"""A model that has read only long texts, on short ones."""

import random

import numpy as np
import pytest

import tfgcnn
from tests.helpers import assert_same, scanned, train_tiny
from tests.jobs import assert_same_metrics, assert_same_results
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record

WORDS = [f"{a}{b}{c}" for a in "bdkmrt" for b in "aeiou" for c in "ns"]


def make_texts(count, lengths, seed):
    """Each label draws its words with other odds, so one word says little and twenty say all."""
    generator = random.Random(seed)
    odds = {label: random.Random(label).choices([1, 6], k=len(WORDS)) for label in "abc"}
    return [
        (" ".join(generator.choices(WORDS, odds[label], k=generator.choice(lengths))), label)
        for label in generator.choices("abc", k=count)
    ]


@pytest.fixture(scope="module")
def run(shared_run):
    rows = make_texts(900, range(20, 30), 0)
    return shared_run("long_texts", lambda path: train_tiny(path, rows, valid_fraction=0.2))


def test_two_words_get_calibrated_answers_and_usual_texts_keep_theirs(run):
    short, usual = make_texts(3000, [2], 1), [text for text, _ in make_texts(20, [20, 25], 2)]
    plain = tfgcnn.load(run.run_dir)
    plain._model._note(length_factors=None)
    ours, theirs = run.evaluate(short), plain.evaluate(short)
    assert ours["calibration_error"] < 0.05 < theirs["calibration_error"]
    assert ours["loss"] < theirs["loss"]
    assert ours["accuracy"] >= ours["accuracy_alone"]["linear"] - 0.01
    assert_same(run.predict_proba(usual), plain.predict_proba(usual))


def test_every_form_of_the_model_has_the_factors(run):
    factors = np.array(read_record(RunFolder(run.run_dir)).length_factors)
    assert factors.shape == (21, 2) and (factors[-1] == 1).all() and (factors[2] != 1).all()
    rows = make_texts(60, range(1, 24), 3)
    texts = ["", *dict(rows)]
    for export in (run.run_dir / "export", run.export("model.onnx", format="onnx")):
        assert_same_results(tfgcnn.load(export).predict(texts), run.predict(texts))
    in_training = run._model.measure(run._model.batches_of(scanned(rows)))
    assert_same_metrics(in_training, run.evaluate(rows))
