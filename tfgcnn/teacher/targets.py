"""What differs between one label, several labels and a number, for a teacher.

A teacher gives float [rows, outputs] scores: logits, or a standardized number.
"""

import abc
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning

from tfgcnn.base.formatting import Metrics
from tfgcnn.data.splits.stratified import by_rarest, by_size
from tfgcnn.inference import targets as kinds
from tfgcnn.teacher.job import Labelled

_C = 20  # For features of length 1.
_NEVER = -20.0
_LEAST = 1e-4  # The smallest probability that spreading can tell from none.


class Linear(NamedTuple):
    weights: np.ndarray  # [features, outputs]
    bias: np.ndarray

    def __call__(self, features: Any) -> np.ndarray:
        return (features @ self.weights + self.bias).astype(np.float32)


class Target(abc.ABC):
    kept_labels = 1  # How many of a text's likeliest labels are stored.
    dtype: type = np.float32  # Of their amounts.

    def __init__(self, outputs: int, train: Labelled) -> None:
        self.outputs = outputs

    @abc.abstractmethod
    def dense(self, targets: np.ndarray) -> np.ndarray:
        """What `activated` scores should come near: float32 [rows, outputs]."""

    @abc.abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def fit(self, features: Any, rows: Labelled) -> Linear: ...

    @abc.abstractmethod
    def activated(self, scores: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def spread(self, scores: np.ndarray, over: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The scores after their `activated` values have gone through `over`."""

    @abc.abstractmethod
    def metrics(self, scores: np.ndarray, targets: np.ndarray) -> Metrics:
        """Under the student's names. The first is the one to show."""

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities, or numbers on their own scale."""
        return self.activated(scores)


class SingleLabel(Target):
    kept_labels = 8
    _SHARPNESS = 2  # So that a sure text counts for more with its neighbours than an unsure one.

    def dense(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, None] == np.arange(self.outputs)).astype(np.float32)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def fit(self, features: Any, rows: Labelled) -> Linear:
        seen = np.unique(rows.targets)
        weights, bias = np.zeros((features.shape[1], self.outputs)), np.full(self.outputs, _NEVER)
        bias[seen] = 0
        if len(seen) > 1:
            found = _logistic(features, rows.targets, rows.weights)
            fitted = seen[-len(found.bias) :]  # Of two labels, only the second has weights.
            weights[:, fitted], bias[fitted] = found
        return Linear(weights, bias)

    def activated(self, scores: np.ndarray) -> np.ndarray:
        return special.softmax(scores, axis=1)

    def spread(self, scores: np.ndarray, over: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.log(over(self.activated(self._SHARPNESS * scores)) + _LEAST) / self._SHARPNESS

    def metrics(self, scores: np.ndarray, targets: np.ndarray) -> Metrics:
        given = scores.argmax(axis=1)
        macro = metrics.f1_score(targets, given, average="macro", zero_division=0)
        return {"accuracy": float(np.mean(given == targets)), "macro_f1": float(macro)}


class MultiLabel(Target):
    kept_labels = 32

    def dense(self, targets: np.ndarray) -> np.ndarray:
        return targets.astype(np.float32)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return by_rarest(targets.nonzero()[1], targets.sum(axis=1))

    def fit(self, features: Any, rows: Labelled) -> Linear:
        weights = np.zeros((features.shape[1], self.outputs))
        bias = np.where(rows.targets.all(axis=0), -_NEVER, _NEVER)
        for label in np.flatnonzero(rows.targets.any(axis=0) & ~rows.targets.all(axis=0)):
            weights[:, [label]], bias[[label]] = _logistic(
                features, rows.targets[:, label], rows.weights
            )
        return Linear(weights, bias)

    def activated(self, scores: np.ndarray) -> np.ndarray:
        return special.expit(scores)

    def spread(self, scores: np.ndarray, over: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return special.logit(over(self.activated(scores)).clip(_LEAST, 1 - _LEAST))

    def metrics(self, scores: np.ndarray, targets: np.ndarray) -> Metrics:
        given = scores >= 0
        hits, sizes = 2 * (given & targets).sum(axis=0), given.sum(axis=0) + targets.sum(axis=0)
        macro = np.mean(hits[sizes > 0] / sizes[sizes > 0]) if sizes.any() else 0
        return {"micro_f1": float(hits.sum() / max(sizes.sum(), 1)), "macro_f1": float(macro)}


class Number(Target):
    dtype = np.float64

    def __init__(self, outputs: int, train: Labelled) -> None:
        super().__init__(outputs, train)
        self._mean, self._spread = train.targets.mean(), train.targets.std() or 1.0
        self._range = train.targets.min(), train.targets.max()

    def dense(self, targets: np.ndarray) -> np.ndarray:
        return ((targets - self._mean) / self._spread).astype(np.float32)[:, None]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return by_size(targets)

    def fit(self, features: Any, rows: Labelled) -> Linear:
        ridge = linear_model.Ridge().fit(features, self.dense(rows.targets)[:, 0], rows.weights)
        return Linear(ridge.coef_[:, None], np.array([ridge.intercept_]))

    def activated(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def spread(self, scores: np.ndarray, over: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return over(scores)

    def answers(self, scores: np.ndarray) -> np.ndarray:
        return (self._mean + self._spread * scores.astype(np.float64)).clip(*self._range)

    def metrics(self, scores: np.ndarray, targets: np.ndarray) -> Metrics:
        given = self.answers(scores)[:, 0]
        varies = np.ptp(given) and np.ptp(targets)
        return {
            "rmse": float(np.sqrt(np.mean((given - targets) ** 2))),
            "mae": float(np.abs(given - targets).mean()),
            "pearson": float(stats.pearsonr(given, targets).statistic) if varies else None,
        }


TARGETS: dict[str, type[Target]] = {
    kinds.OneLabel.name: SingleLabel,
    kinds.SeveralLabels.name: MultiLabel,
    kinds.Number.name: Number,
}


def _logistic(features: Any, labels: np.ndarray, weights: np.ndarray) -> Linear:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        found = linear_model.LogisticRegression(C=_C, max_iter=200).fit(features, labels, weights)
    return Linear(found.coef_.T, found.intercept_)
