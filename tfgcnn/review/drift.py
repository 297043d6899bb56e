"""Telling, with no labels, whether texts differ from a classifier's validation rows.

A difference counts only if it is both beyond chance and large enough to matter. A model that was
refitted is a little surer of new texts than its first fit was of the validation rows, so more
confidence is no alarm, and nor are fewer unknown words.
"""

import collections
import dataclasses
import math
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfgcnn.data.sources import Row, Texts
from tfgcnn.inference.predictor import Predictor
from tfgcnn.review.new_words import unknown_words

FEWEST_TEXTS = 10
_BEYOND_CHANCE = 3  # Standard errors, for a mean.
_LEAST_CONFIDENCE_LOST = 0.02
_LEAST_UNKNOWN_GAINED, _LEAST_UNKNOWN_GROWTH = 0.01, 0.2
_LEAST_VALUE_SHIFT = 0.2  # Standard deviations.
# Each label's share may change by so many standard errors. What is left over must add up to this.
_LABEL_NOISE, _LEAST_MOVED = 2, 0.03
# A new word is common if so many of the texts hold it that the training texts would have too.
_COMMON_SHARE, _COMMON_TEXTS, _COMMON_IN_TRAINING = 0.007, 5, 20
_LEAST_COMMON_GAINED, _LEAST_COMMON_GROWTH = 0.05, 1.5
_MOST_SAMPLED, _MOST_WORDS_A_TEXT = 8000, 50
_MOST_WORDS_COUNTED, _WORDS_SHOWN = 200_000, 20


@dataclasses.dataclass(frozen=True)
class Figures:
    """What a model makes of some texts. A run and its exports store those of the validation rows.

    Attributes:
        unknown: the mean and variance of the share of a text's words that the vocabulary lacks.
        answer: the same of the probability that a text's answer is right; or of its number.
        labels: the share of the texts that get each, whatever the thresholds are.
        common: the share of the texts that hold a common new word.
        trained: how many texts the model learned from.
        accuracy: the share of right answers, if that is known. Several labels must all be right.
    """

    count: int
    unknown: Sequence[float]
    answer: Sequence[float]
    labels: Sequence[float]
    common: float
    trained: int
    accuracy: float | None = None


class Tally:
    """Takes any number of texts, in bounded memory. `known` has the vocabulary's hashes."""

    def __init__(self, predictor: Predictor, known: np.ndarray, trained: int) -> None:
        self._predictor, self._known, self._trained = predictor, known, trained
        self.count = 0
        self.holders = collections.Counter[str]()  # Of each new word.
        self._sample, self._stride = list[list[str]](), 1  # The new words of every nth text.
        self._sums, self._squares = np.zeros(2), np.zeros(2)
        self._labels = np.zeros(len(predictor.metadata.labels))

    def add(self, rows: Sequence[Texts]) -> np.ndarray:
        """Takes one batch. Returns bool [rows, labels]: those that each row gets."""
        answers, given = self._answers(self._predictor.scores(rows).values.astype(np.float64))
        texts = [" ".join(row) for row in rows]
        words = unknown_words(self._predictor.backend, self._known, texts)
        values = np.array([[len(new) / max(count, 1) for count, new in words], answers])
        self._add_words([list(dict.fromkeys(new)) for _, new in words])
        self.count += len(rows)
        self._sums += values.sum(axis=1)
        self._squares += np.square(values).sum(axis=1)
        self._labels += given.sum(axis=0)
        return given

    def figures(self) -> Figures:
        means = self._sums / self.count
        variances = np.maximum(self._squares / self.count - means**2, 0)
        unknown, answer = np.stack([means, variances], axis=1).tolist()
        share = max(_COMMON_SHARE, _COMMON_IN_TRAINING / self._trained)
        least = max(_COMMON_TEXTS, share * self.count)
        with_one = [any(self.holders[word] >= least for word in own) for own in self._sample]
        common = float(np.mean(with_one))
        labels = (self._labels / self.count).round(6).tolist()
        return Figures(self.count, unknown, answer, labels, common, self._trained)

    def _add_words(self, texts: list[list[str]]) -> None:
        self.holders.update(word for own in texts for word in own)
        if len(self.holders) > _MOST_WORDS_COUNTED:
            commonest = self.holders.most_common(_MOST_WORDS_COUNTED // 4)
            self.holders = collections.Counter(dict(commonest))
        sampled = texts[-self.count % self._stride :: self._stride]
        self._sample += [own[:_MOST_WORDS_A_TEXT] for own in sampled]
        if len(self._sample) > _MOST_SAMPLED:
            self._sample, self._stride = self._sample[::2], 2 * self._stride

    def _answers(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        target = self._predictor.target
        if not target.has_labels:
            return values, np.zeros((len(values), 0), bool)
        if target.several:
            given = values >= 0.5  # An export may have other thresholds than its run had.
            return np.where(given, values, 1 - values).prod(axis=1), given
        return values.max(axis=1), values.argmax(axis=1)[:, None] == np.arange(values.shape[1])


def validation_figures(tally: Tally, predictor: Predictor, rows: Sequence[Row]) -> Figures:
    """As in `evaluate`, the accuracy is that of the rows which are in scope."""
    from tfgcnn.review.labels import label_matrix

    target, right = predictor.target, list[bool]()
    for start in range(0, len(rows), predictor.batch_size):
        batch = rows[start : start + predictor.batch_size]
        given = tally.add([row.texts for row in batch])
        if target.has_labels:
            true = label_matrix(batch, target.labels, target.several).toarray()
            right += (given == true).all(axis=1)[true.any(axis=1) | target.several].tolist()
    return dataclasses.replace(tally.figures(), accuracy=float(np.mean(right)) if right else None)


def report(tally: Tally, before: Figures, labels: Sequence[str]) -> dict[str, Any]:
    now = tally.figures()
    reasons = list(_reasons(now, before, labels)) if now.count >= FEWEST_TEXTS else []

    def shown(figures: Figures) -> dict[str, Any]:
        return {
            "unknown_rate": figures.unknown[0],
            "labels": dict(zip(labels, figures.labels, strict=True)),
            "confidence" if labels else "value": figures.answer[0],
        }

    commonest = tally.holders.most_common(_WORDS_SHOWN)
    return {
        "count": now.count,
        "drifted": bool(reasons),
        "estimated_accuracy": _estimated_accuracy(now, before),
        **shown(now),
        "reasons": reasons,
        "new_words": {unicodedata.normalize("NFC", word): n for word, n in commonest if n > 1},
        "validation": {"count": before.count, "accuracy": before.accuracy, **shown(before)},
    }


def _estimated_accuracy(now: Figures, before: Figures) -> float | None:
    """It is taken to change as the mean confidence does (Guillory et al. 2021).

    A model can be sure of a text whose words it does not know, so such a text counts as wrong, by
    the square of its share of unknown words: fully in another language, and hardly for a typo.
    """
    if before.accuracy is None:
        return None

    def unreadable(figures: Figures) -> float:
        mean, variance = figures.unknown
        return mean**2 + variance

    by_confidence = before.accuracy + now.answer[0] - before.answer[0]
    # More known words do not raise it. A text that lowers both estimates must count only once.
    readable = (1 - unreadable(now)) / max(1 - unreadable(before), 1e-6)
    ceiling = before.accuracy * readable if readable < 1 else 1.0
    return max(min(by_confidence, ceiling), 0.0)


def _reasons(now: Figures, before: Figures, labels: Sequence[str]) -> Iterator[str]:
    def rise(name: str) -> float:
        """That of a mean, or 0 if chance could explain it."""
        (mean, variance), (usual, usual_variance) = getattr(now, name), getattr(before, name)
        error = math.sqrt(max(variance, usual_variance) / now.count + usual_variance / before.count)
        return mean - usual if abs(mean - usual) > _BEYOND_CHANCE * error else 0.0

    (answer, _), (usual_answer, variance) = now.answer, before.answer
    if labels and -rise("answer") >= _LEAST_CONFIDENCE_LOST:
        yield f"the model's confidence fell from {usual_answer:.1%} to {answer:.1%}"
    if not labels and abs(rise("answer")) > _LEAST_VALUE_SHIFT * math.sqrt(variance):
        yield f"the mean answer went from {usual_answer:.4g} to {answer:.4g}"
    if (moved := _moved(now, before)).sum() / 2 >= _LEAST_MOVED:
        most = int(moved.argmax())
        shares = f"{before.labels[most]:.1%} to {now.labels[most]:.1%}"
        yield f"the label {labels[most]!r} went from {shares} of the texts"
    if rise("unknown") >= max(_LEAST_UNKNOWN_GAINED, _LEAST_UNKNOWN_GROWTH * before.unknown[0]):
        yield f"unknown words rose from {before.unknown[0]:.1%} to {now.unknown[0]:.1%}"
    elif now.common >= _LEAST_COMMON_GROWTH * before.common + _LEAST_COMMON_GAINED:
        yield f"{now.common:.0%} of the texts have a new word that is common"


def _moved(now: Figures, before: Figures) -> np.ndarray:
    """How much each label's share has changed, beyond what chance explains."""
    shares, counts = np.array([now.labels, before.labels]), np.array([now.count, before.count])
    pooled = counts @ shares / counts.sum()
    errors = np.sqrt(np.maximum(pooled * (1 - pooled), 0) * (1 / counts).sum())
    return np.maximum(abs(shares[0] - shares[1]) - _LABEL_NOISE * errors, 0)
