"""What each kind of target means: its thresholds, results, explanations and metrics.

`target_class(name)` gives the class for a --target, or for the `target_type` of a classifier's
config or data, and its attributes say what kind of answer that is:

    if target_class(config.target_type).several: ...

`target_of(metadata)` gives an instance, which also has one model's labels and thresholds. Code that
cannot live here, such as a graph's, keeps a dict with an entry for each class.
"""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..base.formatting import Metrics
from . import confidence, label_metrics, regression
from .backend import Scores
from .metadata import UNKNOWN_TARGET, Metadata
from .results import Results, in_order, likeliest_answers, likeliest_first, ranked, widened
from .thresholds import Thresholds

Arrays = dict[str, np.ndarray]
Totals = Mapping[str, Any]

# The nearest that float32 comes to 0 and to 1, which bounds the loss of a sure mistake.
_LEAST, _MOST = np.finfo(np.float32).smallest_normal, 1 - np.finfo(np.float32).epsneg


class Truth(NamedTuple):
    """What some rows should get.

    Attributes:
        targets: float64 [rows, outputs], each label's amount, or the number.
        labels: int [rows], the one or likeliest label. It is negative if the model lacks that.
        inside: bool [rows], false for a row of the --reject_label.
    """

    targets: np.ndarray
    labels: np.ndarray
    inside: np.ndarray


@dataclasses.dataclass(frozen=True)
class Target(abc.ABC):
    """Its methods take the `values` of a model's `Scores`.

    Attributes:
        name: the --target, as the flag spells it.
        description: the same in words.
        has_labels: whether it gives probabilities, and not a number.
        several: whether each label is a question of its own, so that a text may have any number.
        output: the name of the `values` among an export's outputs.
        answer: the name of the answer in a result.
        spread: for a number, the training targets' standard deviation.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    has_labels: ClassVar[bool] = True
    several: ClassVar[bool] = False
    output: ClassVar[str] = "probabilities"
    answer: ClassVar[str]

    labels: Sequence[str]
    thresholds: Thresholds = Thresholds()  # noqa: RUF009
    spread: float = 1.0

    def under(self, threshold: float | None) -> Self:
        """With a --threshold, or with None for the model's own."""
        if threshold is None:
            return self
        return dataclasses.replace(self, thresholds=self._under(threshold))

    @property
    def built_in(self) -> Thresholds:
        """The thresholds as an export stores them."""
        return self.thresholds

    @abc.abstractmethod
    def results(self, values: np.ndarray, top_k: int | None) -> Results:
        """What `predict` returns, apart from `truncated`."""

    @abc.abstractmethod
    def served(self, values: np.ndarray) -> Arrays:
        """The outputs of a SavedModel, apart from `truncated`."""

    @abc.abstractmethod
    def evidence(self, values: np.ndarray) -> np.ndarray:
        """The values on the scale of an explanation's weights, float64 [batch, outputs]."""

    @abc.abstractmethod
    def totals(self, scores: Scores, truth: Truth) -> tuple[Totals, Arrays]:
        """Returns sums over the rows, and arrays with a value for each."""

    @abc.abstractmethod
    def metrics(self, totals: Totals, unseen: Mapping[str, int]) -> Metrics:
        """Takes both kinds of `totals`, and their `count`. A training step has only a few sums.

        `unseen` counts the rows of each label that the model lacks.
        """

    def _under(self, threshold: float) -> Thresholds:
        return self.thresholds._replace(overall=threshold)

    @functools.cached_property
    def _classes(self) -> np.ndarray:
        return np.array(self.labels, object)


class OneLabel(Target):
    """A softmax. A row of probabilities is judged by its likeliest label, in all but the loss."""

    name, description, answer = "label", "one label", "label"

    def abstains(self, labels: np.ndarray, chances: np.ndarray, scopes: np.ndarray) -> np.ndarray:
        """Takes what `likeliest_answers` gives."""
        overall, by_label, scope = self.thresholds
        least = np.array(by_label)[labels] if by_label else overall
        return (chances < least) | (scopes < scope)

    def results(self, values: np.ndarray, top_k: int | None) -> Results:
        results: Results = []
        for chances in ranked(values, self.labels, top_k, widen=True):
            label, chance = next(iter(chances.items()))
            results.append({"label": label, "probability": chance, "probabilities": chances})
        for row in self._unanswered(values):
            results[row]["label"] = None
        return results

    def served(self, values: np.ndarray) -> Arrays:
        label = self._classes[values.argmax(axis=1)]
        label[self._unanswered(values)] = ""
        classes = np.broadcast_to(self._classes, values.shape)
        return {"label": label, "probabilities": values, "classes": classes}

    def evidence(self, values: np.ndarray) -> np.ndarray:
        """Log-odds. The likeliest label's rivals are added up, since 1 - p may round to 0."""
        chances = np.maximum(values.astype(np.float64), 1e-37)
        best = np.arange(chances.shape[1]) == chances.argmax(axis=1, keepdims=True)
        rivals = np.where(best, chances.sum(axis=1, keepdims=True, where=~best), 1 - chances)
        return np.log(chances / rivals)

    def totals(self, scores: Scores, truth: Truth) -> tuple[Totals, Arrays]:
        targets, true, inside = truth
        given, chances, scopes = likeliest_answers(scores.values)
        seen, right, wanted = true >= 0, given == true, targets > 0
        counted = {"predicted": given[inside], "support": true[seen], "hits": true[right]}
        sums = {name: np.bincount(ids, minlength=len(self.labels)) for name, ids in counted.items()}
        sums |= {"seen": seen.sum(), "correct": right.sum(), "out_of_scope": np.sum(~inside)}
        sums["loss"] = -targets[wanted] @ np.log(np.maximum(widened(scores.values)[wanted], _LEAST))
        if len(scores.paths) > 1:
            sums["correct_alone"] = np.sum([x.argmax(axis=1) == true for x in scores.paths], axis=1)
        by_row = {"inside": inside, "right": right, "given": given}
        return sums, {**by_row, "chances": chances, "scopes": scopes}

    def metrics(self, totals: Totals, unseen: Mapping[str, int]) -> Metrics:
        metrics = label_metrics.from_totals(totals, self.labels, unseen)
        if "given" in totals:
            inside, right = (totals[name].astype(bool) for name in ("inside", "right"))
            chances, scopes = totals["chances"], totals["scopes"]
            kept = ~self.abstains(totals["given"].astype(int), chances, scopes)
            answers = confidence.Answers(inside, right, kept, chances, scopes)
            metrics |= confidence.metrics(answers, self.thresholds)
        if "correct_alone" in totals and metrics["count"]:
            shares = (totals["correct_alone"] / metrics["count"]).tolist()
            metrics["accuracy_alone"] = dict(zip(("network", "linear"), shares, strict=True))
        return metrics

    def _under(self, threshold: float) -> Thresholds:
        """It replaces those for the probability. At 0, every text is answered."""
        return Thresholds(threshold, None, self.thresholds.scope if threshold else 0.0)

    def _unanswered(self, values: np.ndarray) -> list[int]:
        if not any(self.thresholds):
            return []
        return np.flatnonzero(self.abstains(*likeliest_answers(values))).tolist()


class SeveralLabels(Target):
    """A sigmoid and a threshold for each label. An `overall` other than 0 replaces them all."""

    name, description, answer = "multi_label", "several labels", "labels"
    several = True

    @functools.cached_property
    def least(self) -> np.ndarray:
        """Each label's threshold. It is float32, as in a SavedModel's graph."""
        overall, by_label, _ = self.thresholds
        return np.full(len(self.labels), overall or by_label, np.float32)

    @property
    def built_in(self) -> Thresholds:
        return self.thresholds.with_each(self.least)

    def given(self, values: np.ndarray) -> np.ndarray:
        """Returns bool [batch, labels]."""
        return values >= self.least

    def results(self, values: np.ndarray, top_k: int | None) -> Results:
        rows, chosen = in_order(values, self.given(values))
        names = self._classes[chosen].tolist()
        bounds = itertools.pairwise(rows.searchsorted(np.arange(len(values) + 1)).tolist())
        by_row = zip(bounds, ranked(values, self.labels, top_k), strict=True)
        return [
            {"labels": names[start:end][:top_k], "probabilities": chances}
            for (start, end), chances in by_row
        ]

    def served(self, values: np.ndarray) -> Arrays:
        """`labels` has the given ones, the likeliest first, and then empty strings."""
        given = self.given(values)
        order = likeliest_first(np.where(given, values, -1), None)
        return {
            "labels": np.where(np.take_along_axis(given, order, axis=1), self._classes[order], ""),
            "probabilities": values,
            "classes": np.broadcast_to(self._classes, values.shape),
            "thresholds": np.broadcast_to(self.least, values.shape),
        }

    def evidence(self, values: np.ndarray) -> np.ndarray:
        """Log-odds, as far as float32 tells a probability from 1."""
        chances = values.astype(np.float64).clip(1e-37, 1 - 1e-7)
        return np.log(chances / (1 - chances))

    def totals(self, scores: Scores, truth: Truth) -> tuple[Totals, Arrays]:
        values, true = scores.values, truth.targets > 0
        given = self.given(values)
        terms = np.stack([2 * (given & true).sum(axis=1), given.sum(axis=1) + true.sum(axis=1)])
        counted = {"predicted": given, "support": true, "hits": given & true}
        sums = {name: cells.sum(axis=0) for name, cells in counted.items()}
        if scores.paths:  # Logits still tell sure mistakes apart where float32 has rounded to 1.
            logits = np.sum(scores.paths, axis=0, dtype=np.float64)
            loss = np.logaddexp(0, np.where(true, -logits, logits)).sum()
        else:
            chances = np.where(true, np.maximum(values, _LEAST), 1 - np.minimum(values, _MOST))
            loss = -np.log(chances, dtype=np.float64).sum()
        return {**sums, "loss": loss, "products": terms @ terms.T}, {}

    def metrics(self, totals: Totals, unseen: Mapping[str, int]) -> Metrics:
        return label_metrics.of_several(totals, self.labels, unseen, self.built_in.by_label or [])


class Number(Target):
    """A number within the range of the training targets. It has no labels and no thresholds."""

    name, description, answer = "number", "a number", "value"
    has_labels, output = False, "value"

    def results(self, values: np.ndarray, top_k: int | None) -> Results:
        return [{"value": value} for value in values.tolist()]

    def served(self, values: np.ndarray) -> Arrays:
        return {"value": values}

    def evidence(self, values: np.ndarray) -> np.ndarray:
        return values[:, None]

    def totals(self, scores: Scores, truth: Truth) -> tuple[Totals, Arrays]:
        return {}, {"answer": scores.values, "target": truth.targets[:, 0]}

    def metrics(self, totals: Totals, unseen: Mapping[str, int]) -> Metrics:
        """The loss is the mean squared error, as a share of the training targets' variance."""
        if "answer" in totals:
            return regression.metrics(totals["answer"], totals["target"], self.spread)
        return {"count": int(totals["count"]), "loss": float(totals["loss"] / totals["count"])}


_CLASSES: dict[str, type[Target]] = {
    **dict.fromkeys((OneLabel.name, "soft", UNKNOWN_TARGET), OneLabel),
    SeveralLabels.name: SeveralLabels,
    Number.name: Number,
}


def target_class(name: str) -> type[Target]:
    """Raises KeyError for the `target_type` of a language model or a translator."""
    return _CLASSES[name]


def target_of(metadata: Metadata) -> Target:
    thresholds = Thresholds(metadata.threshold, metadata.thresholds, metadata.scope_threshold)
    return target_class(metadata.target)(metadata.labels, thresholds, metadata.spread or 1.0)
