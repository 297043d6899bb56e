"""cleanlab, over out-of-fold probabilities from a logistic regression, as its tutorials do."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import MultinomialNB

from tfgcnn.review.tf_idf import Ngrams

_SCORES = "self_confidence", "normalized_margin", "confidence_weighted_entropy"


def tf_idf(texts: Sequence[str]) -> Any:
    """The audit's own, without the n-grams of a single text."""
    features = Ngrams(texts).tf_idf
    return features[:, np.flatnonzero(np.bincount(features.indices) > 1)]


def most_confused(features: Any, labels: np.ndarray) -> np.ndarray:
    """For each label, the other that is most often the best rival for its rows."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(
        MultinomialNB(alpha=0.02), features, labels, cv=folds, method="predict_log_proba"
    )
    scores[np.arange(len(labels)), labels] = -np.inf
    return confusion_matrix(labels, scores.argmax(axis=1)).argmax(axis=1)


def cleanlab_rankings(features: Any, labels: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The rows, most suspect first, by each of its scores."""
    from cleanlab.rank import get_label_quality_scores

    model, folds = LogisticRegression(C=20), StratifiedKFold(5, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        chances = cross_val_predict(model, features, labels, cv=folds, method="predict_proba")
    return {
        f"cleanlab {score}": np.argsort(get_label_quality_scores(labels, chances, method=score))
        for score in _SCORES
    }
