import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from tests.helpers import assert_same, make_rows, tiny
from tfgcnn import UserError
from tfgcnn.api import pipeline
from tfgcnn.sklearn import TextClassifier

TEXTS, LABELS = map(list, zip(*make_rows(), strict=True))
QUICK = tiny(epochs=5, subwords=False, linear_path=False)


def test_it_fits_pandas_columns_keeps_their_labels_and_leaves_nothing(tmp_path, monkeypatch):
    for name in ("TFGCNN_CACHE", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    for stage in ("export", "report"):
        monkeypatch.delattr(pipeline, stage)
    numbers = {"bad": 10, "good": 9, "so-so": -1}
    table = pd.DataFrame({"text": [*TEXTS, None], "y": [*map(numbers.get, LABELS), 9]})
    table = table.sample(frac=1, random_state=0)
    model = TextClassifier(**tiny(epochs=5, refit=True)).fit(table["text"], table["y"])
    assert model.classes_.tolist() == [-1, 9, 10]
    texts = ["a dull film", "great", "its plot was okay"]
    assert model.predict(pd.DataFrame({"text": texts})).tolist() == [10, 9, -1]
    chances = model.predict_proba(iter(texts))
    assert_same(chances.sum(axis=1), 1)
    assert_same(pickle.loads(pickle.dumps(model)).predict_proba(np.array(texts)), chances)
    model._files = {name.replace("/", "\\"): content for name, content in model._files.items()}
    assert pickle.loads(pickle.dumps(model)).predict(texts).tolist() == [10, 9, -1]
    assert model.predict([]).shape == (0,)
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == []


@pytest.mark.slow
def test_it_works_in_cross_validation_and_a_grid_search():
    labels = [{"bad": "A", "good": "a", "so-so": ""}[label] for label in LABELS]
    assert min(cross_val_score(TextClassifier(**QUICK), TEXTS, labels, cv=2)) > 0.8
    grid = {"textclassifier__max_steps": [1, 40]}
    search = GridSearchCV(
        make_pipeline(TextClassifier(**QUICK)), grid, cv=2, scoring="neg_log_loss"
    )
    assert search.fit(pd.Series(TEXTS), labels).best_params_ == {"textclassifier__max_steps": 40}
    assert search.predict(["awful", "great", "okay"]).tolist() == ["A", "a", ""]


def test_its_parameters_are_the_flags():
    model = TextClassifier(filter_sizes=[2, 3]).set_params(epochs=2)
    assert clone(model).get_params() == {"epochs": 2, "filter_sizes": [2, 3]}
    assert is_classifier(model) and repr(model) == "TextClassifier(epochs=2, filter_sizes=[2, 3])"
    with pytest.raises(NotFittedError):
        model.predict(["a"])


@pytest.mark.parametrize(
    ("flags", "texts", "message"),
    [
        ({"epoch": 1}, TEXTS, "Did you mean epochs"),
        ({"run_dir": "x"}, TEXTS, "does not take run_dir"),
        ({}, "one text", "Give one list or column"),
        ({}, [[text, text] for text in TEXTS], "Give one list or column"),
        ({}, [7, *TEXTS[1:]], "row 1: found 7"),
    ],
)
def test_a_mistake_is_named(flags, texts, message):
    with pytest.raises(UserError, match=message) as raised:
        TextClassifier(**flags).fit(texts, LABELS)
    assert isinstance(raised.value, ValueError)
