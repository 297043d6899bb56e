"""Picking the rows to label next: those that a model is unsure of, and that are unlike."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tfgcnn.data.scanning import texts_key
from tfgcnn.data.unlabelled import InputRow
from tfgcnn.data.writing.tables import Column
from tfgcnn.review.tables import probability_column
from tfgcnn.review.tf_idf import Ngrams, wordings

_SHORTLIST = 3  # The least sure rows that are kept, for each that is wanted.
_LIKENESS_WEIGHT = 2.0  # Of a cosine, against a place in the shortlist from 0 to 1.
_SAME_TEMPLATE = 0.6  # The cosine of two texts' words and pairs from which one stands for both.
COLUMNS = [
    Column("suggested", attrgetter("label")),
    probability_column("suggested_probability", attrgetter("probability")),
]


class Pick(NamedTuple):
    """`label` is the likeliest or, of several, the one nearest its threshold."""

    margin: float
    row: InputRow
    label: str
    probability: float


class Shortlist:
    """Takes rows in blocks, and keeps the least sure. A template takes one place, not many.

    Attributes:
        seen, blank, trained: how many rows it was given, and left out for each reason.
    """

    def __init__(
        self, count: int, labels: Sequence[str], thresholds: list[float] | None, trained: np.ndarray
    ) -> None:
        """`thresholds` are those of several labels, and `trained` has keys of texts."""
        self._count, self._labels, self._thresholds = count, labels, thresholds
        self._trained, self._picks = set(trained.tolist()), dict[int, Pick]()
        self._surest = np.inf  # The margin above which a row has no chance.
        self.seen = self.blank = self.trained = 0

    def add(self, rows: Sequence[InputRow], probabilities: np.ndarray) -> None:
        if self._thresholds:
            gaps = np.abs(probabilities - np.minimum(self._thresholds, 1))
            margins, shown = gaps.min(axis=1), gaps.argmin(axis=1)
        else:
            margins = np.diff(np.partition(probabilities, -2, axis=1)[:, -2:])[:, 0]
            shown = probabilities.argmax(axis=1)
        self.seen += len(rows)
        for row, margin, label, chances in zip(rows, margins, shown, probabilities, strict=True):
            if not all(map(str.strip, row.texts)):
                self.blank += 1
            elif (key := texts_key(row.texts)) in self._trained:
                self.trained += 1
            elif margin <= self._surest:
                pick = Pick(float(margin), row, self._labels[label], float(chances[label]))
                self._picks.setdefault(key, pick)
        if len(self._picks) > 2 * _SHORTLIST * self._count:
            self._shorten()

    def _shorten(self) -> None:
        """A text that is worded like a less sure one is kept only if there is room to spare."""
        ranked = sorted(self._picks.items(), key=lambda item: item[1].margin)
        vectors, most = (
            wordings([" ".join(x.row.texts) for _, x in ranked]),
            _SHORTLIST * self._count,
        )
        by_ngram, is_repeat = vectors.T.tocsr(), np.zeros(len(ranked), bool)
        different: list[int] = []
        for number in range(len(ranked)):
            if len(different) < most and not is_repeat[number]:
                different.append(number)
                is_repeat |= (vectors[number] @ by_ngram).toarray()[0] >= _SAME_TEMPLATE
        if len(different) == most:
            self._surest = ranked[different[-1]][1].margin
        spare = np.setdiff1d(np.arange(len(ranked)), different)
        # No more than are needed, or a repeat could be picked before a different text.
        order = [*different, *spare[: max(self._count - len(different), 0)]]
        self._picks = dict(ranked[number] for number in order)

    def picks(self) -> list[Pick]:
        """Each is the least sure of the rest, once its likeness to the earlier ones is counted."""
        if not self._picks:
            return []
        self._shorten()
        picks = list(self._picks.values())
        vectors = Ngrams([" ".join(pick.row.texts) for pick in picks]).tf_idf
        ranks, likeness, chosen = np.arange(len(picks)) / len(picks), np.zeros(len(picks)), []
        by_ngram = vectors.T.tocsr()
        for _ in range(min(self._count, len(picks))):
            chosen.append(best := int(np.argmin(ranks + _LIKENESS_WEIGHT * likeness)))
            likeness = np.maximum(likeness, (vectors[best] @ by_ngram).toarray()[0])
            ranks[best] = np.inf
        return [picks[number] for number in chosen]
