"""How likely each label is to be wrong, given out-of-fold scores.

A row has a true class, whose logits are a weighted sum of some models' scores. Its label is that
class, or another with a chance that depends on both. Expectation-maximisation fits the weights and
those chances (Dawid and Skene 1979), so a mix-up that is common in the data counts as likelier.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

_CANDIDATES = 48  # The labels that are kept for a row: its own, and the likeliest others.
_ROUNDS, _FIRST_RATE, _PRIOR_ROWS = 10, 0.05, 20
# How many rows of a class it takes to outweigh the belief that all mix-ups are equally likely.
_SMOOTHINGS = 30, 300, 3000, 1e9
_MOST_FITTED_CELLS = 500_000


class Block(NamedTuple):
    """Some rows' own labels and likeliest others.

    Attributes:
        rows: int [rows].
        candidates, marked: int and bool [rows, candidates]: labels, and whether the row has them.
        scores: float [rows, candidates, models].
    """

    rows: np.ndarray
    candidates: np.ndarray
    marked: np.ndarray
    scores: np.ndarray


class Judged(NamedTuple):
    """With one label, a row's own is its first candidate.

    Attributes:
        rows: int [rows].
        candidates: int [rows, candidates], labels.
        chances: float [rows, candidates], their probabilities from the text alone.
        wrong: float [rows], the chance that the row's label, or the worst of several, is wrong.
    """

    rows: np.ndarray
    candidates: np.ndarray
    chances: np.ndarray
    wrong: np.ndarray


def shortened(rows: np.ndarray, scores: np.ndarray, truth: Any) -> Block:
    """Takes float [models, rows, labels], which add up to rough logits, and the rows' labels."""
    marked = truth.toarray()
    order = np.argsort(np.where(marked, -np.inf, -scores.sum(axis=0)), kind="stable")
    picked = np.arange(len(order))[:, None], order[:, :_CANDIDATES].copy()
    return Block(rows, picked[1], marked[picked], np.moveaxis(scores, 0, 2)[picked])


def judge(blocks: Iterable[Block], labels: int, several: bool) -> Judged:
    rows, candidates, marked, scores = map(np.concatenate, zip(*blocks, strict=True))
    if not several:
        return Judged(rows, candidates, *_fitted(scores, candidates, labels - 1))
    # Each label of each row is a choice between two classes: as it is marked, or the other way.
    shares = (np.bincount(candidates[marked], minlength=labels) + 1) / (len(rows) + 2)
    scores = np.dstack([scores, special.logit(shares)[candidates] / 20, np.full(marked.shape, 0.1)])
    scores = np.where(marked[..., None], -scores, scores).reshape(marked.size, -1)
    classes = (2 * candidates + marked).reshape(-1, 1) ^ [0, 1]
    chances, wrong = _fitted(np.stack([0 * scores, scores], axis=1), classes, 1)
    as_marked = chances[:, 0].reshape(marked.shape)
    chances = np.where(marked, as_marked, 1 - as_marked)
    return Judged(rows, candidates, chances, wrong.reshape(marked.shape).max(axis=1))


def _fitted(scores: np.ndarray, classes: np.ndarray, others: int) -> tuple[np.ndarray, np.ndarray]:
    """Takes [cases, candidates, models] and [cases, candidates], with the given class first.

    Returns the candidates' probabilities, and each case's chance of being mislabelled.
    """
    scores = scores - scores[:, :1]
    _, pairs = np.unique(classes * (classes.max() + 1) + classes[:, :1], return_inverse=True)
    weights, some = (
        np.ones(scores.shape[2]),
        slice(None, None, 1 + classes.size // _MOST_FITTED_CELLS),
    )

    def evenly(rate: float) -> np.ndarray:
        return np.r_[1 - rate, np.full(classes.shape[1] - 1, rate / others)]

    # The chance of the given class, if the candidate is the true one.
    noise = np.broadcast_to(evenly(_FIRST_RATE), classes.shape)
    for _ in range(_ROUNDS):
        weights = _best_weights(weights, scores[some], noise[some])
        chances = special.softmax(scores @ weights, axis=1)
        true = chances * noise
        true /= true.sum(axis=1, keepdims=True)
        rate = (true[:, 1:].sum() + _PRIOR_ROWS * _FIRST_RATE) / (len(true) + _PRIOR_ROWS)
        # A case is no evidence for itself.
        mixed, sizes = (np.bincount(x.ravel(), true.ravel())[x] - true for x in (pairs, classes))
        tries = ((mixed + prior * evenly(rate)) / (sizes + prior) for prior in _SMOOTHINGS)
        noise = max(tries, key=lambda own: np.log((chances * own).sum(axis=1)).sum())
    return chances, true[:, 1:].sum(axis=1)


def _best_weights(start: np.ndarray, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A few steps towards the likeliest. A pull towards 1 keeps them finite on a few rows."""

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = special.softmax(scores @ weights, axis=1)
        likelihoods = (chances * noise).sum(axis=1, keepdims=True)
        slope = np.tensordot(chances - chances * noise / likelihoods, scores, 2)
        loss = np.square(weights - 1).sum() / 20 - np.log(likelihoods).sum()
        return loss / len(scores), (slope + (weights - 1) / 10) / len(scores)

    bounds = [(0, None)] * len(start)
    return optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 4}).x
