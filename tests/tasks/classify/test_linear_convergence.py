"""The linear path against a converged SVM, on long texts with rare labels."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from tests.helpers import scanned, train_tiny

LABELS, WORDS = 12, 1500


def make_abstracts(count, seed):
    """Most words are common to all labels. The rarest label has a thirtieth of the rows."""
    random = np.random.RandomState(0)
    words = ["".join(random.choice(list("abcdefghijklmnop"), 6)) for _ in range(WORDS)]
    own = random.randint(WORDS, size=(LABELS, 40))
    usual, shares = (1 / np.arange(1, size + 1) for size in (WORDS, LABELS))
    random, rows = np.random.RandomState(seed), []
    for label in random.choice(LABELS, count, p=shares / shares.sum()):
        ids = [*random.choice(WORDS, 150, p=usual / usual.sum()), *random.choice(own[label], 7)]
        rows.append((" ".join(words[n] for n in random.permutation(ids)), f"label {label:02}"))
    return rows


@pytest.mark.slow
def test_three_epochs_come_near_a_converged_svm():
    train, test = make_abstracts(1200, 1), make_abstracts(800, 2)
    run = train_tiny("run", train, batch_size=64, epochs=3, valid_fraction=0)
    scores, targets, _ = run._model.path_scores(run._model.batches_of(scanned(test)).examples)
    ours = f1_score(targets.argmax(axis=1), scores["margins"].argmax(axis=1), average="macro")
    svm = make_pipeline(TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)), LinearSVC(C=0.5))
    texts, labels = zip(*test, strict=True)
    theirs = f1_score(labels, svm.fit(*zip(*train, strict=True)).predict(texts), average="macro")
    assert ours > theirs - 0.03
