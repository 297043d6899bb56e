"""What `filter` ranks texts by, and which it keeps."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.api.arguments import use_settings
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import listed
from tfgcnn.corpus.share import best
from tfgcnn.data.labels.names import key_among
from tfgcnn.data.sources import Texts
from tfgcnn.engine.opened import OpenedModel, in_batches
from tfgcnn.inference.results import widened
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.command_flags import KEEP, KEEP_THRESHOLD
from tfgcnn.settings.config import flags_of

SCORE = "tfgcnn_score"  # The field that a kept record gains.
Scorer = Callable[[Sequence[Texts]], np.ndarray]


class Rule(NamedTuple):
    """Keeps the scores that reach the `threshold`, or if that is None the best `share`.

    Attributes:
        labels: those whose probabilities add up to the score.
        sign: 1 if a higher score is better, or else -1.
    """

    labels: list[str]
    threshold: float | None
    share: float
    sign: int

    def kept(self, scores: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return best(self.sign * scores, self.share)
        return scores >= self.threshold


def rule_of(
    record: RunRecord, keep_labels: Any, threshold: Any, keep: Any, has_baseline: bool
) -> Rule:
    """Checks those flags, of which any may be None."""
    is_classifier, labels = record.config.choice.task == "classify", record.labels
    if has_baseline and is_classifier:
        raise UserError(f"{arg('baseline')} applies only to a language model.", "Leave it out.")
    if keep is not None and threshold is not None:
        raise UserError(f"{arg('keep')} and {arg('threshold')} are both limits.", "Give one.")
    share = use_settings(record, "filter", keep=keep).get("keep", KEEP)
    if is_classifier and not labels:
        threshold = flags_of("filter")["threshold"].parse("threshold", threshold)
    else:  # As a probability, and not for a language model.
        threshold = use_settings(record, "predict", threshold=threshold).get("threshold")
    if not labels:
        use_settings(record, "filter", keep_labels=None if keep_labels is None else "any")
        return Rule([], threshold, share, 1 if is_classifier else -1)
    if keep is None and threshold is None:
        threshold = KEEP_THRESHOLD
    return Rule(_labels_among(labels, keep_labels), threshold, share, 1)


def scorer(model: OpenedModel, baseline: OpenedModel | None, rule: Rule) -> Scorer:
    """It gives float64 [texts]. A blank text is like no other, and gets NaN."""
    if model.record.config.choice.task == "lm":
        return functools.partial(_costs, model, baseline)
    places = [model.record.labels.index(label) for label in rule.labels]
    return functools.partial(_summed, model, places)


def require_language_model(baseline: RunRecord) -> None:
    if (task := baseline.config.choice.task) != "lm":
        raise UserError(
            f"{arg('baseline')} needs a run trained with {arg('task')}=lm, and this one has "
            f"{arg('task')}={task}.",
            "Give a language model of general text.",
        )


def _labels_among(labels: list[str], wanted: Any) -> list[str]:
    """Takes a list, or labels joined by commas."""
    known = f"The model has {listed(list(map(repr, labels)), 50)}."
    if wanted is None or isinstance(wanted, str):
        names = [wanted] if wanted in labels else [x for x in (wanted or "").split(",") if x]
    else:
        names = list(map(str, wanted if hasattr(wanted, "__iter__") else [wanted]))
    if not names:
        raise UserError(f"filter needs {arg('keep_labels')}, to know which texts to keep.", known)
    key = key_among(labels)
    by_key = {key(label): label for label in labels}
    if missing := [name for name in names if key(name) not in by_key]:
        raise UserError(f"{arg('keep_labels')} has {missing[0]!r}, which is no label.", known)
    return sorted({by_key[key(name)] for name in names})


def _summed(model: OpenedModel, places: list[int], rows: Sequence[Texts]) -> np.ndarray:
    """The probability of the labels at those places, or the model's number."""
    predictor, parts = model.predictor, [np.zeros(0)]
    for batch in in_batches(rows, predictor.batch_size):
        values = predictor.scores(batch).values
        if not predictor.target.has_labels:
            parts.append(values)
        elif predictor.target.several:
            parts.append(values[:, places].sum(axis=1, dtype=np.float64))
        else:
            parts.append(np.minimum(widened(values)[:, places].sum(axis=1), 1))
    scores = np.concatenate(parts)
    scores[[not any(map(str.strip, row)) for row in rows]] = np.nan
    return scores


def _costs(model: OpenedModel, baseline: OpenedModel | None, rows: Sequence[Texts]) -> np.ndarray:
    """Each text's bits per byte, less those under `baseline` (Moore and Lewis 2010)."""
    from tfgcnn.tasks.lm.padding import are_blank

    values = _bits_per_byte(model, rows)
    if baseline:
        values -= _bits_per_byte(baseline, rows)
    values[are_blank(utf8(text for (text,) in rows)).numpy()] = np.nan
    return values


def _bits_per_byte(model: OpenedModel, rows: Sequence[Texts]) -> np.ndarray:
    with model.device_scope():
        results = model.score(rows)
    if results and "bits_per_byte" not in results[0]:
        raise UserError("An export of release 0.1.0 cannot filter.", "Export its run again.")
    return np.array([result["bits_per_byte"] for result in results], np.float64)
