"""`tfgcnn_lite.fasttext`, which stands in for fastText's Python module."""

import pickle
import types
from pathlib import Path

import numpy as np
import pytest

from tests.core.models import written
from tests.helpers import assert_same, make_rows
from tfgcnn import UserError, lite

TEXTS = ["a great ka", "", "dull\n好看 \ud800"]


@pytest.fixture(params=["", "off"])
def model(request, monkeypatch):
    monkeypatch.setenv("TFGCNN_CORE", request.param)
    return lite.fasttext.load_model(written("usual"))


@pytest.mark.parametrize(("k", "threshold"), [(1, 0.0), (2, 0), (-1, 0.0), (9, 0.2), (-1, 1.5)])
def test_it_gives_the_likeliest_labels_that_reach_the_threshold(model, k, threshold):
    assert model.labels == model.get_labels() == [f"__label__label00{n}" for n in range(3)]
    together = zip(*pickle.loads(pickle.dumps(model)).predict(TEXTS, k, threshold), strict=True)
    rows = lite.load("model.onnx").predict_proba(TEXTS)
    for text, row, listed in zip(TEXTS, rows, together, strict=True):
        order = [n for n in np.argsort(-row)[: None if k < 0 else k] if row[n] >= threshold]
        for labels, chances in (model.predict(text, k=k, threshold=threshold), listed):
            assert list(labels) == [model.labels[n] for n in order]
            assert_same(chances, row[order])


def kinds(result):
    if isinstance(result, np.ndarray):
        return result.dtype.name, result.ndim
    return (type(result), *map(kinds, result)) if isinstance(result, list | tuple) else type(result)


def test_its_results_have_these_types(model):
    assert kinds(model.predict("ka", 2)) == (tuple, (tuple, str, str), ("float64", 1))
    assert kinds(model.predict(["ka"])) == (tuple, (list, (list, str)), (list, ("float32", 1)))
    assert model.predict([]) == ([], [])


@pytest.mark.slow
def test_those_are_fasttexts(model, monkeypatch):
    fasttext = pytest.importorskip("fasttext")
    Path("rows.txt").write_text("".join(f"__label__{y} {x}\n" for x, y in make_rows()), "utf-8")
    theirs = fasttext.train_supervised("rows.txt", thread=12, verbose=0)
    # Its call for one text fails under NumPy 2.
    numpy = types.SimpleNamespace(array=lambda values, copy: np.asarray(values))
    monkeypatch.setattr(fasttext.FastText, "np", numpy)
    for arguments in (("great",), ("great", -1), ("great", 2, 1.5), (["a", "dull"], 2), ([],)):
        assert kinds(model.predict(*arguments)) == kinds(theirs.predict(*arguments))


@pytest.mark.parametrize("arguments", [("ka", 0), ("ka", -2), ("ka", 1.5), ("ka", 1, "x"), ([7],)])
def test_a_mistake_gets_a_message(model, arguments):
    with pytest.raises(UserError, match="Give"):
        model.predict(*arguments)


def test_a_model_with_no_labels_is_refused():
    with pytest.raises(UserError, match="does not give labels"):
        lite.fasttext.load_model(written("unpadded"))
