"""A teacher's head: a linear model on sentence vectors, with label spreading.

A second linear model reads the words themselves. Cross-validation on the labelled rows chooses how
far to spread and how much the words count. If they do best alone, the teacher is of no help.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from sklearn.feature_extraction.text import HashingVectorizer

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import progress
from tfgcnn.data.splits.stratified import stratified_folds
from tfgcnn.teacher.cache import CHUNK
from tfgcnn.teacher.job import Labelled
from tfgcnn.teacher.spreading import evened, neighbour_graph, spread
from tfgcnn.teacher.targets import Linear, SingleLabel, Target

_SPREADINGS, _WORD_SHARES = (0.0, 0.5, 0.8, 0.9), (0.0, 0.2, 1 / 3, 0.5, 2 / 3)
_FOLDS, FEWEST_JUDGED, _ENOUGH_JUDGED = 8, 20, 2000
_WORDS = HashingVectorizer(
    token_pattern=r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S",
    ngram_range=(1, 2),
    binary=True,
    alternate_sign=False,
    dtype=np.float32,
)


class Setting(NamedTuple):
    """`scale` and `bias` calibrate the mixed scores."""

    spreading: float
    word_share: float
    scale: float = 1.0
    bias: float = 0.0

    def mixed(self, by_vectors: np.ndarray, by_words: np.ndarray) -> np.ndarray:
        scores = (1 - self.word_share) * by_vectors + self.word_share * by_words
        return self.scale * scores + self.bias


class Choice(NamedTuple):
    """The cross-validated metrics of the `setting`, and of the words alone."""

    setting: Setting
    metrics: Metrics
    words_alone: Metrics


class _Trial(NamedTuple):
    setting: Setting
    errors: np.ndarray  # Of each held-out row.

    def beats(self, other: "_Trial") -> bool:
        """By a standard error. On a few dozen rows, a smaller lead is mostly luck."""
        gains = other.errors - self.errors
        return gains.mean() > gains.std() / np.sqrt(len(gains))


class _Fitted(NamedTuple):
    rows: np.ndarray
    by_vectors: Linear
    by_words: Linear


class Probe:
    def __init__(self, rows: Labelled, vectors: np.ndarray, target: Target, spreads: bool) -> None:
        self._rows, self._vectors, self._target = rows, vectors, target
        self._spreadings = _SPREADINGS if spreads else _SPREADINGS[:1]
        words = _word_features(rows.texts)
        self._columns = np.unique(words.indices)
        self._words = words[:, self._columns]
        self._whole = self._fit(np.arange(len(vectors)))
        # It stands unless cross-validation finds a better one.
        self.setting = Setting(0.8 * spreads, 0.2, 2.0 if isinstance(target, SingleLabel) else 1.0)

    def scores(self, texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        """The texts are each other's neighbours, so a text's score depends on the others."""
        setting, fitted = self.setting, self._whole
        vectors = np.concatenate([self._vectors, vectors])
        graph = neighbour_graph(vectors) if setting.spreading else None
        by_vectors = self._spread(fitted, vectors, graph, setting.spreading)[len(self._vectors) :]
        chunks = (_word_features(texts[n : n + CHUNK]) for n in range(0, len(texts), CHUNK))
        by_words = np.concatenate([fitted.by_words(chunk[:, self._columns]) for chunk in chunks])
        return setting.mixed(by_vectors, by_words)

    def cross_validate(
        self, pool: np.ndarray, judges: np.ndarray, seed: int, is_needed: bool = False
    ) -> Choice | None:
        """Holds out those rows that `judges` marks, and takes the best setting for them.

        Returns None if they are too few. `pool` has the vectors of some texts to spread over.
        The words alone cannot win if the teacher `is_needed`.
        """
        rows, target = self._rows, self._target
        barred = rows.keys[~judges]
        folds = stratified_folds(target.strata(rows.targets), rows.keys, _FOLDS, seed, barred)
        if np.count_nonzero(folds) < FEWEST_JUDGED or folds.max() < 2:
            return None
        last = min(
            np.searchsorted(np.bincount(folds)[1:].cumsum(), _ENOUGH_JUDGED) + 1, folds.max()
        )
        spreads = any(self._spreadings)
        vectors = np.concatenate([self._vectors, pool]) if spreads else self._vectors
        graph, parts = neighbour_graph(vectors) if spreads else None, []
        for fold in progress(range(1, last + 1), "Cross-validating the teacher", "fold", int(last)):
            fitted, held = self._fit(np.flatnonzero(folds != fold)), np.flatnonzero(folds == fold)
            each = [self._spread(fitted, vectors, graph, x)[held] for x in self._spreadings]
            parts.append([held, fitted.by_words(self._words[held]), *each])
        held, by_words, *by_vectors = map(np.concatenate, zip(*parts, strict=True))
        judged, scores = rows.take(held), dict(zip(self._spreadings, by_vectors, strict=True))

        def tried(setting: Setting) -> _Trial:
            mixed = Setting(*setting[:2]).mixed(scores[setting.spreading], by_words)
            return self._calibrated(setting, mixed, judged)

        grid = itertools.starmap(Setting, itertools.product(scores, _WORD_SHARES))
        chosen, words_alone = tried(self.setting), tried(Setting(0.0, 1.0))
        best = min(map(tried, grid), key=lambda trial: trial.errors.sum())
        for rival in [best] if is_needed else [best, words_alone]:
            chosen = rival if rival.beats(chosen) else chosen
        self.setting = chosen.setting

        def measured(setting: Setting) -> Metrics:
            mixed = setting.mixed(scores[setting.spreading], by_words)
            return {**target.metrics(mixed, judged.targets), "count": len(held)}

        return Choice(self.setting, measured(self.setting), measured(words_alone.setting))

    def _fit(self, rows: np.ndarray) -> _Fitted:
        some, fit = self._rows.take(rows), self._target.fit
        return _Fitted(rows, fit(self._vectors[rows], some), fit(self._words[rows], some))

    def _spread(self, fitted: _Fitted, vectors: np.ndarray, graph: Any, share: float) -> np.ndarray:
        scores, truth = (
            fitted.by_vectors(vectors),
            self._target.dense(self._rows.targets[fitted.rows]),
        )

        def over(values: np.ndarray) -> np.ndarray:
            values = spread(values, graph, share, fitted.rows, truth)
            if not isinstance(self._target, SingleLabel):
                return values
            return evened(values, np.average(truth, 0, self._rows.weights[fitted.rows]))

        return self._target.spread(scores, over) if share else scores

    def _calibrated(self, setting: Setting, scores: np.ndarray, judged: Labelled) -> _Trial:
        """Minimises the Brier score, which is steadier than an accuracy on a few dozen rows."""
        truth = self._target.dense(judged.targets)

        def errors(point: np.ndarray) -> np.ndarray:
            given = self._target.activated(float(point[0]) * scores + float(point[1]))
            return judged.weights * np.square(given - truth).sum(axis=1)

        shift = 0 if isinstance(self._target, SingleLabel) else 20  # A softmax ignores it.
        search = {"bounds": [(0.2, 8), (-shift, shift)], "options": {"xtol": 0.02, "ftol": 1e-4}}
        best = optimize.minimize(lambda x: errors(x).mean(), [1, 0], method="Powell", **search).x
        return _Trial(setting._replace(scale=float(best[0]), bias=float(best[1])), errors(best))


def _word_features(texts: Sequence[str]) -> sparse.csr_matrix:
    """The mark lets a text's first word count for itself, as in "who" and "where" questions."""
    return _WORDS.transform(f"^ {text}".encode(errors="replace") for text in texts)
