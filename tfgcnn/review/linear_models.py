"""Scoring each row with linear models that were fitted on the other folds."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from tfgcnn.base.log import progress
from tfgcnn.review.label_noise import Block, shortened
from tfgcnn.review.tf_idf import Ngrams

MOST_LABELS = 1000
_MOST_WEIGHTS = 30_000_000  # Of one model.


def out_of_fold(
    ngrams: Ngrams, vectors: np.ndarray | None, truth: Any, folds: np.ndarray, several: bool
) -> Iterator[Block]:
    """Takes any sentence vectors, bool [rows, labels], and each row's fold from 1."""
    most, labels = _MOST_WEIGHTS // truth.shape[1], truth.shape[1]
    # Each model has its features, and a factor that makes its scores roughly a share of the logits.
    models = [
        (LinearSVC(C=0.5, tol=0.1, dual=True, random_state=0), _common(ngrams.phrases, most), 3.0)
    ]
    if not several:
        models.append((MultinomialNB(alpha=0.02), _common(ngrams.tf_idf, most), 0.3))
    if vectors is not None:
        models.append((LinearDiscriminantAnalysis("lsqr", shrinkage=0.3), vectors, 0.2))
    for fold in progress(range(1, folds.max() + 1), "Judging the rows", "fold", int(folds.max())):
        held, known = np.flatnonzero(folds == fold), truth[folds != fold]
        parts = []
        for model, features, factor in models:
            sides = model, features[folds != fold], features[held]
            if several:
                marks = (known[:, [n]].toarray()[:, 0].astype(int) for n in range(labels))
                scores = np.hstack([np.diff(_scores(*sides, own, 2)) for own in marks])
            else:
                scores = _scores(*sides, known.indices, labels)
            parts.append(factor * scores)
        yield shortened(held, np.stack(parts), truth[held])


def _common(features: Any, most: int) -> Any:
    """An n-gram of one row says nothing of another."""
    holders = np.bincount(features.indices)
    chosen = np.argsort(-holders, kind="stable")[: np.clip(np.sum(holders > 1), 1, most)]
    return sparse.csr_matrix(features[:, np.sort(chosen)])


def _scores(model: Any, known: Any, held: Any, targets: np.ndarray, labels: int) -> np.ndarray:
    """Returns float32 [held, labels]. A label that no known row has is last."""
    seen = np.unique(targets)
    found = np.zeros((held.shape[0], len(seen)))
    if 1 < len(seen) < len(targets):
        with warnings.catch_warnings(action="ignore"):  # Of rare labels, and of the loose `tol`.
            model.fit(known, targets)
        found = (getattr(model, "predict_joint_log_proba", None) or model.decision_function)(held)
        found = np.stack([-found, found], axis=1) / 2 if found.ndim == 1 else found
    scores = np.repeat(found.min(axis=1, keepdims=True) - 1, labels, axis=1).astype(np.float32)
    scores[:, seen] = found
    return scores
