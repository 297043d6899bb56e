"""Choosing which texts the linear path may answer without the network, on validation data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.tasks.classify.calibration import fit_path_weights
from tfgcnn.tasks.classify.models.classifier import NETWORK
from tfgcnn.tasks.classify.targets.single_label import SingleLabel, balancing_weights
from tfgcnn.tasks.classify.task import ClassifierTask

# The accuracy that may be given up, as the whole model's own probabilities put it. Counting the
# rows that turn right or wrong instead would be mostly noise, on a few hundred of them.
_MOST_LOSS = 0.0005
_SURE_SCALE = 1.5  # The first guess: alone, the linear path needs more than its share.
_LEAST_SHARE = 0.05  # A small validation split may not hold a row on which the paths differ.


class Cascade(NamedTuple):
    """The network is asked if the linear path's best logit leads the second by under `margin`.

    Attributes:
        sure_scale, unsure_scale: one over the temperature of the linear path's own answers, and
            of the whole model's on the other texts.
        valid: for the validation rows, their `count`, the `share_sent` to the network, and the
            `accuracy` of the `full` model and of the `cascade`.
    """

    margin: float
    sure_scale: float
    unsure_scale: float
    valid: dict[str, Any]

    def logits(self, linear: np.ndarray, full: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Picks from the linear path's and the whole model's. Also returns each row's lead."""
        leads = _leads(linear)
        unsure = leads[:, None] < self.margin
        return np.where(unsure, self.unsure_scale * full, self.sure_scale * linear), leads


def can_cascade(task: ClassifierTask) -> bool:
    return isinstance(task, SingleLabel) and task.model.linear is not None


def linear_and_full(
    task: ClassifierTask, scores: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The logits of the linear path alone, and of the whole model."""
    mix = task.model.path_weights.as_dict()
    linear = np.sum([mix[name] * scores[name] for name in mix if name != NETWORK], axis=0)
    return linear, linear + mix[NETWORK] * scores[NETWORK]


def fit_cascade(
    task: ClassifierTask, scores: Mapping[str, np.ndarray], targets: np.ndarray, weights: np.ndarray
) -> Cascade:
    """Takes each path's float [rows, outputs], the targets, and the rows' weights."""
    (linear, full), rows = linear_and_full(task, scores), np.arange(len(targets))
    chances = np.exp(full - full.max(axis=1, keepdims=True))
    losses = (1 - chances[rows, linear.argmax(axis=1)]) / chances.sum(axis=1)
    leads = _leads(linear)
    order = np.argsort(leads)
    lost_from = np.cumsum((losses * weights)[order][::-1])[::-1] / weights.sum()
    sent = max(int(np.sum(lost_from > _MOST_LOSS)), int(_LEAST_SHARE * len(rows)), 1)
    around = leads[order][sent - 1 : sent + 1]
    margin = float(np.nextafter(around.mean(), np.inf))
    unsure = leads < margin
    logits = np.where(unsure[:, None], full, linear)
    known = targets.any(axis=1)
    chances = targets / np.where(known, targets.sum(axis=1), 1)[:, None]
    if task.config.target.class_weight == "balanced":
        weights = weights * (chances @ balancing_weights(weights @ chances))

    def scale(own: np.ndarray, guess: float) -> float:
        if not task.config.target.calibrate:
            return guess
        parts = {NETWORK: logits[own]}, chances[own], weights[own], {NETWORK: guess}
        return fit_path_weights(*parts)[NETWORK]

    scales = scale(known & ~unsure, _SURE_SCALE), scale(known & unsure, 1.0)
    right = np.where(known, targets.argmax(axis=1), -1)
    accuracy = {
        name: float(np.mean(own.argmax(axis=1) == right))
        for name, own in (("full", full), ("cascade", logits))
    }
    valid = {"count": len(rows), "share_sent": float(unsure.mean()), "accuracy": accuracy}
    return Cascade(margin, *scales, valid)


def _leads(logits: np.ndarray) -> np.ndarray:
    return np.diff(np.partition(logits, -2, axis=1)[:, -2:])[:, 0]
