"""TF-IDF linear baselines for pairs, numbers and several labels. Prints test figures as JSON.

    python -m benchmarks.linear_jobs FOLDER

The folder holds train.csv and test.csv. Their columns say what the job is: `text`, perhaps
`text_pair`, and one of `label`, `score`, or `labels` joined by a pipe. The features, strength of
regularisation and thresholds are chosen on a fifth of the training rows, and then all are fitted.
"""

import csv
import functools
import io
import itertools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.peers import spaced
from tfgcnn.tasks.classify.thresholds import tuned_thresholds

Rows = list[dict[str, str]]
Figures = dict[str, float]  # The first is the one to choose by.
_STRENGTHS = (0.3, 1.0, 3.0, 10.0)


def features(train: Rows, test: Rows, characters: bool) -> list[Any]:
    """A pair has the difference and product of its two vectors, and their cosine."""
    tfidf = functools.partial(TfidfVectorizer, sublinear_tf=True)
    words = tfidf(ngram_range=(1, 2), token_pattern=r"\S+", preprocessor=spaced)
    runs = [tfidf(ngram_range=(2, 5), analyzer="char_wb", min_df=2)] if characters else []
    columns = [name for name in ("text", "text_pair") if name in train[0]]
    vectors = make_union(words, *runs).fit([row[name] for row in train for name in columns])

    def of(rows: Rows) -> Any:
        first, *second = (vectors.transform([row[name] for row in rows]) for name in columns)
        if not second:
            return first
        product = first.multiply(second[0])
        return sparse.hstack([abs(first - second[0]), product, product.sum(axis=1)], "csr")

    return [of(train), of(test)]


def one_label(train: Rows, test: Rows, inputs: list[Any], strength: float) -> Figures:
    model = LogisticRegression(C=strength, max_iter=1000)
    model.fit(inputs[0], [row["label"] for row in train])
    return {"accuracy": model.score(inputs[1], [row["label"] for row in test])}


def number(train: Rows, test: Rows, inputs: list[Any], strength: float) -> Figures:
    known, wanted = (np.array([float(row["score"]) for row in rows]) for rows in (train, test))
    answers = Ridge(1 / strength).fit(inputs[0], known).predict(inputs[1])
    answers = answers.clip(known.min(), known.max())
    rmse = np.sqrt(np.mean((answers - wanted) ** 2))
    return {"pearson": np.corrcoef(answers, wanted)[0, 1], "rmse": rmse}


def several_labels() -> Callable[..., Figures]:
    """The first call with some settings tunes the thresholds that later ones use."""
    thresholds: dict[tuple[float, bool], list[float]] = {}

    def judge(train: Rows, test: Rows, inputs: list[Any], strength: float, kind: bool) -> Figures:
        cells = [[*filter(None, row["labels"].split("|"))] for row in train + test]
        known, wanted = np.split(MultiLabelBinarizer().fit_transform(cells), [len(train)])
        model = OneVsRestClassifier(LogisticRegression(C=strength, solver="liblinear", dual=True))
        logits = model.fit(inputs[0], known).decision_function(inputs[1])
        tuned = tuned_thresholds(logits, wanted, np.ones(len(test)))
        least = thresholds.setdefault((strength, kind), tuned)
        given = 1 / (1 + np.exp(-logits)) >= least
        return {f"{way}_f1": f1_score(wanted, given, average=way) for way in ("macro", "micro")}

    return judge


def measure(folder: Path) -> dict[str, Any]:
    train, test = (
        list(csv.DictReader(io.StringIO((folder / name).read_bytes().decode(), newline="")))
        for name in ("train.csv", "test.csv")
    )
    tagger = several_labels()

    def judge(
        fitted: Rows, judged: Rows, inputs: list[Any], strength: float, kind: bool
    ) -> Figures:
        if "labels" in train[0]:
            return tagger(fitted, judged, inputs, strength, kind)
        return (number if "score" in train[0] else one_label)(fitted, judged, inputs, strength)

    shuffled = [train[row] for row in np.random.RandomState(0).permutation(len(train))]
    split = shuffled[len(train) // 5 :], shuffled[: len(train) // 5]
    inputs = {kind: features(*split, kind) for kind in (False, True)}
    strength, characters = max(
        itertools.product(_STRENGTHS, inputs),
        key=lambda choice: next(iter(judge(*split, inputs[choice[1]], *choice).values())),
    )
    started = time.process_time()
    figures = judge(train, test, features(train, test, characters), strength, characters)
    chosen = {"C": strength, "character_ngrams": characters}
    return {**figures, **chosen, "last_fit_seconds": time.process_time() - started}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]))))
