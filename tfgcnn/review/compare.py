"""Two models on the same rows: their difference, and whether it is more than noise."""

import collections
import functools
import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.intervals import Z
from tfgcnn.data.labels.names import LabelKey, label_key
from tfgcnn.data.sources import Row
from tfgcnn.data.writing.tables import Column
from tfgcnn.inference.targets import target_class
from tfgcnn.review.labels import labels_of
from tfgcnn.review.tables import answer_column

_TAIL = 0.025  # On each side of an interval.
_SWAPS = 1000


class Change(NamedTuple):
    """`change` is "fixed", "broken", or "changed" if both answers are equally wrong."""

    row: Row
    change: str
    run_answer: Any
    baseline_answer: Any


def columns(target_type: str, separator: str) -> list[Column]:
    names = "baseline_answer", "run_answer"
    answers = (answer_column(name, attrgetter(name), target_type, separator) for name in names)
    return [Column("change", attrgetter("change")), *answers]


class Comparison:
    """Takes rows one by one. `changes` has those that the models answer differently."""

    def __init__(self, target_type: str, key: LabelKey = label_key) -> None:
        self._target, self._key = target_class(target_type), key
        self.changes: list[Change] = []
        # For each row and model: its error, and its size as an F1 counts that.
        self._terms: list[list[tuple[float, float]]] = []
        self._counts: dict[str, collections.Counter[Any]] = {}
        self._names: dict[str, str] = {}
        # For each changed row and each label that only one model gives it: the row's place among
        # the `changes`, the label, whether it is true, and 1 if the run gives it or else -1.
        self._disputes: list[tuple[int, str, bool, int]] = []

    def add(self, row: Row, answers: Sequence[Any]) -> None:
        """`answers` are the run's and the baseline's: labels, lists of labels, or numbers."""
        if isinstance(row.label, float):
            terms, differ = [(abs(x - row.label), 1.0) for x in answers], answers[0] != answers[1]
        else:
            several = self._target.several
            true = self._keys(labels_of(row, several))
            given = [self._keys(answer if several else [answer]) for answer in answers]
            terms, differ = (
                [(len(true ^ x), len(true) + len(x)) for x in given],
                given[0] != given[1],
            )
            self._count(true, *given)
            for key in sorted(given[0] ^ given[1]):
                side = 1 if key in given[0] else -1
                self._disputes.append((len(self.changes), key, key in true, side))
        self._terms.append(terms)
        if differ:
            (ours, _), (theirs, _) = terms
            change = "fixed" if ours < theirs else "broken" if ours > theirs else "changed"
            self.changes.append(Change(row, change, *answers))

    def result(self) -> Metrics:
        errors, sizes = np.array(self._terms, float).T
        kinds = collections.Counter(change.change for change in self.changes)
        if not self._target.has_labels:
            metric, values = "rmse", np.sqrt(np.square(errors).mean(axis=1))
            influences = np.square(errors) / np.maximum(2 * values, 1e-300)[:, None]
        else:
            metric = "micro_f1" if self._target.several else "accuracy"
            totals = np.maximum(sizes.sum(axis=1), 1)
            values = (sizes - errors).sum(axis=1) / totals
            influences = ((1 - values[:, None]) * sizes - errors) * (
                sizes.shape[1] / totals[:, None]
            )
        difference, count = float(values[0] - values[1]), len(self._terms)
        if metric == "accuracy":
            interval, p_value = mcnemar(kinds["fixed"], kinds["broken"], count)
        else:
            interval, p_value = _paired_t(difference, influences[0] - influences[1])
        macro = {"macro_f1": self._macro_f1()} if self._target.has_labels else {}
        return {
            "count": count,
            "metric": metric,
            "run": float(values[0]),
            "baseline": float(values[1]),
            "difference": difference,
            "interval": interval,
            "p_value": p_value,
            **macro,
            "fixed": kinds["fixed"],
            "broken": kinds["broken"],
            "per_label": {self._names[x]: _of_label(n) for x, n in sorted(self._counts.items())},
        }

    def _macro_f1(self) -> Metrics:
        """The noise is how far the difference moves when rows swap the models' answers at random.

        The delta method would see none in a rare label, whose one row can decide its F1.
        """
        places = {key: place for place, key in enumerate(self._counts)}

        def rows(*sides: int) -> np.ndarray:
            return np.array([_rows(counts, *sides) for counts in self._counts.values()], float)

        # For the run and the baseline, and each label: twice the hits, and what F1 divides that by.
        hits = 2 * np.stack([rows(0, 1), rows(0, 2)])
        sizes = rows(0) + np.stack([rows(1), rows(2)])
        disputes = [(row, places[key], true, side) for row, key, true, side in self._disputes]
        changed, labels, true, sides = np.array(disputes, int).reshape(-1, 4).T
        random, swapped = np.random.RandomState(0), []
        for _ in range(_SWAPS):
            moves = sides * random.randint(2, size=len(self.changes))[changed]
            moved_hits, moved = (
                np.outer([-1, 1], np.bincount(labels, amounts, len(places)))
                for amounts in (2 * true * moves, moves)
            )
            swapped.append(np.subtract(*_mean_f1(hits + moved_hits, sizes + moved)))
        run, baseline = _mean_f1(hits, sizes).tolist()
        difference, error = run - baseline, float(np.sqrt(np.mean(np.square(swapped))))
        p_value = 2 * special.ndtr(-abs(difference) / error) if error else 1.0
        return {
            "run": run,
            "baseline": baseline,
            "difference": difference,
            "interval": [difference - Z * error, difference + Z * error],
            "p_value": float(p_value),
        }

    def _keys(self, labels: list[str]) -> set[str]:
        keys = list(map(self._key, labels))
        for key, label in zip(keys, labels, strict=True):
            self._names.setdefault(key, label)
        return set(keys)

    def _count(self, true: set[str], run: set[str], baseline: set[str]) -> None:
        for key in true | run | baseline:
            counts = self._counts.setdefault(key, collections.Counter())
            counts[key in true, key in run, key in baseline] += 1


def mcnemar(fixed: int, broken: int, count: int) -> tuple[list[float], float]:
    """McNemar's exact test, and the interval that agrees with it (Fay and Lumbard 2021)."""
    changed = fixed + broken
    p_value = min(2 * float(special.bdtr(min(fixed, broken), changed, 0.5)), 1.0)
    levels = (np.arange(4000) + 0.5) / 4000

    def least(gains: int, losses: int) -> float:
        # The difference is the share of rows that change, times the gains' lead among those.
        leads = 2 * special.betaincinv(gains, losses + 1, levels) - 1 if gains else -np.ones(1)
        some = levels[20::40, None]
        low = special.betaincinv(changed, count - changed + 1, some) if changed else 0 * some
        high = special.betaincinv(changed + 1, count - changed, some) if changed < count else 1.0
        return float(np.quantile(leads * np.where(leads > 0, low, high), _TAIL))

    return [least(fixed, broken), -least(broken, fixed)], p_value


def _paired_t(difference: float, influences: np.ndarray) -> tuple[list[float], float]:
    """By the delta method: `influences` are how much each row moves the difference."""
    error, freedom = float(influences.std(ddof=1)) / math.sqrt(len(influences)), len(influences) - 1
    half = float(special.stdtrit(freedom, 1 - _TAIL)) * error
    p_value = 2 * special.stdtr(freedom, -abs(difference) / error) if error else not difference
    return [difference - half, difference + half], float(p_value)


def _mean_f1(twice_hits: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of each row of [models, labels]. A label that neither occurs nor is given does not count."""
    return (twice_hits / np.maximum(sizes, 1)).sum(axis=1) / np.maximum((sizes > 0).sum(axis=1), 1)


def _rows(counts: collections.Counter[Any], *sides: int) -> int:
    """Those on which a label is true (side 0), and given by the run (1) or the baseline (2)."""
    return sum(n for marks, n in counts.items() if all(marks[side] for side in sides))


def _of_label(counts: collections.Counter[Any]) -> Metrics:
    """Takes the rows by whether the label is true, given by the run, and given by the baseline."""
    rows = functools.partial(_rows, counts)
    run, baseline = (2 * rows(0, side) / max(rows(0) + rows(side), 1) for side in (1, 2))
    return {
        "support": rows(0),
        "run": run,
        "baseline": baseline,
        "difference": run - baseline,
        "fixed": counts[True, True, False],
        "broken": counts[True, False, True],
    }
