"""Choosing thresholds on held-out rows: for a precision, and against out-of-scope texts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from tfgcnn.base.formatting import Metrics, reach_sentence
from tfgcnn.base.log import counted, listed
from tfgcnn.inference.results import likeliest_answers
from tfgcnn.inference.thresholds import NEVER, Thresholds, shortest_between

# The chance that a threshold whose precision is only the target would look so good on the rows.
_LUCK = 0.01
_LEAST_OF_SEVERAL = 0.01  # A less likely label is never given.
_FEWEST_OUT_OF_SCOPE, _KEPT_WITHOUT = 10, 0.95


class Answers(NamedTuple):
    """All that a model could answer: each one's row, label and probability, and if it is right."""

    rows: np.ndarray
    labels: np.ndarray
    chances: np.ndarray
    right: np.ndarray

    @classmethod
    def of(
        cls, probabilities: np.ndarray, targets: np.ndarray, several: bool, scope: float = 0.0
    ) -> "Answers":
        """Takes two [rows, labels]. A row of no label has zeros for its targets."""
        if several:
            rows, labels = np.nonzero(probabilities >= _LEAST_OF_SEVERAL)
            chances = probabilities[rows, labels].astype(np.float64)
            return cls(rows, labels, chances, targets[rows, labels] > 0)
        labels, chances, scopes = likeliest_answers(probabilities)
        right = (labels == targets.argmax(axis=1)) & targets.any(axis=1)
        return cls(np.arange(len(labels)), labels, chances, right).where(scopes >= scope)

    def where(self, chosen: np.ndarray) -> "Answers":
        return Answers(*(part[chosen] for part in self))


class Choice(NamedTuple):
    """`thresholds` are None if there are none to be had. `note` says what falls short."""

    thresholds: Thresholds | None
    figures: Metrics
    note: str = ""


def for_precision(
    answers: Answers, count: int, labels: Sequence[str], target: float, per_label: bool
) -> Choice:
    """Takes the answers for `count` rows."""
    overall = _lowest(answers, target)
    groups = [answers.where(answers.labels == n) for n in range(len(labels) * per_label)]
    assured = [_lowest(own, target) for own in groups]
    figures: Metrics = {"target": target, "count": count, "threshold": overall}
    if overall is None and not any(assured):
        figures |= {"precision": None, "coverage": None, "within_reach": _within_reach(answers)}
        return Choice(None, figures, _why_none(figures, answers))
    pairs = zip(assured, groups, strict=True)
    by_label = [least or _best_effort(own, target, overall) for least, own in pairs]
    leasts = np.take(by_label, answers.labels) if per_label else np.array(overall)
    given = answers.where(answers.chances >= leasts)
    figures |= {"precision": _precision(given), "coverage": len(np.unique(given.rows)) / count}
    if not per_label:
        return Choice(Thresholds(overall or 0.0), figures)
    figures |= {"threshold": None, "per_label": {}}
    for number, label in enumerate(labels):
        own = given.where(given.labels == number)
        figures["per_label"][label] = {
            "threshold": by_label[number],
            "answers": len(own.rows),
            "precision": _precision(own),
            "assured": assured[number] is not None,
        }
    return Choice(Thresholds(0.0, by_label), figures, _which_fall_short(figures))


def against_out_of_scope(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """The least scope score to answer. Rows whose targets are zeros are out of scope.

    It maximises the share of those that is rejected, plus the share of the others answered rightly.
    """
    labels, _, scopes = likeliest_answers(probabilities)
    inside, distinct = targets.any(axis=1), np.unique(scopes)
    if np.sum(~inside) < _FEWEST_OUT_OF_SCOPE or not inside.any():
        best = distinct.searchsorted(np.quantile(scopes[inside | ~inside.any()], 1 - _KEPT_WITHOUT))
    else:
        lost = inside & (labels == targets.argmax(axis=1))
        gains = np.bincount(
            distinct.searchsorted(scopes), ~inside / np.sum(~inside) - lost / inside.sum()
        )
        best = np.argmax(np.cumsum(gains) - gains)
    return shortest_between(float(distinct[best - 1]), float(distinct[best])) if best else 0.0


def _at_each_threshold(answers: Answers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct probabilities, falling; and the answers, and the right ones, down to each."""
    negated, places = np.unique(-answers.chances, return_inverse=True)
    given, right = (np.bincount(places, x, len(negated)).cumsum() for x in (None, answers.right))
    return -negated, given, right


def _within_reach(answers: Answers) -> float | None:
    """The highest target, in thousandths, that `_lowest` finds a threshold for."""
    _, given, right = _at_each_threshold(answers)
    some = right > 0
    # The exact lower confidence bound of Clopper and Pearson, which inverts the binomial test.
    bounds = special.betaincinv(right[some], (given - right)[some] + 1, _LUCK)
    return max(math.ceil(1000 * bounds.max(initial=0)) - 1, 0) / 1000 or None


def _lowest(answers: Answers, target: float, as_seen: bool = False) -> float | None:
    """The lowest threshold at which a binomial test puts the precision above the target."""
    chances, given, right = _at_each_threshold(answers)
    luck = special.bdtr(given - right, given, 1 - target)
    good = np.flatnonzero(right >= target * given if as_seen else luck <= _LUCK)
    if not len(good):
        return None
    least, below = np.r_[chances, 0.99 * chances[-1]][good[-1] : good[-1] + 2]
    return shortest_between(float(below), float(least))


def _best_effort(answers: Answers, target: float, overall: float | None) -> float:
    """For a label with too few rows: the overall threshold, raised if they fall short there."""
    above = answers.where(answers.chances >= (overall or 0))
    if overall and above.right.sum() >= target * len(above.right):
        return overall
    return (len(above.right) and _lowest(above, target, as_seen=True)) or NEVER


def _precision(answers: Answers) -> float | None:
    return float(answers.right.mean()) if len(answers.right) else None


def _fewest(target: float) -> int:
    return math.ceil(math.log(_LUCK) / math.log(target))


def _why_none(figures: Metrics, answers: Answers) -> str:
    count, target, reach = figures["count"], figures["target"], reach_sentence(figures)
    if count >= _fewest(target) and not _lowest(answers, target, as_seen=True):
        rows = counted(count, "row")
        return (
            f"No threshold reaches a precision of {target:g} on the {rows}. {reach} Ask for less."
        )
    return (
        f"Too few rows to be sure of a precision of {target:g} at any threshold. There are "
        f"{count:,}, and it takes {_fewest(target):,} right answers, or more if some are wrong. "
        f"{reach} Give more held-out rows, or ask for less."
    )


def _which_fall_short(figures: Metrics) -> str:
    each, target = figures["per_label"].items(), figures["target"]
    unsure = [repr(label) for label, own in each if not own["assured"]]
    never = [repr(label) for label, own in each if own["threshold"] == NEVER]
    if not unsure:
        return ""
    return (
        f"Too few right answers to be sure of a precision of {target:g} for "
        f"{counted(len(unsure), 'label')}: {listed(unsure, 5)}. It takes {_fewest(target):,} for "
        "each, or more if some are wrong. Their thresholds may reach it only on these rows."
    ) + f" Never given, since none does even that: {listed(never, 5)}." * bool(never)
