"""Using a classifier's export. It needs no TensorFlow, unless the export does."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import cut_note, logger, progress
from tfgcnn.data.labels.known import OUT_OF_SCOPE, match_labels, warn_of_other_labels
from tfgcnn.data.scanning import ScannedData, likeliest
from tfgcnn.data.sources import Row, Texts
from tfgcnn.engine.exported import ExportedModel, Source, in_batches
from tfgcnn.inference.predictor import Predictor
from tfgcnn.inference.results import Results, abstains, likeliest_answers, widened
from tfgcnn.tasks.classify.metrics import confidence, label_metrics, regression

# The nearest that float32 comes to 0 and to 1, which bounds the loss of a sure mistake.
_LEAST, _MOST = np.finfo(np.float32).smallest_normal, 1 - np.finfo(np.float32).epsneg

Totals = dict[str, Any]


class ExportedClassifier(ExportedModel[Source]):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.predictor = Predictor(source.metadata, source.outputs, source.roles)

    def predict(self, rows: Sequence[Texts], **settings: Any) -> Results:
        return self.predictor.predict(rows, **settings)

    def evaluate(self, data: ScannedData, **settings: Any) -> Metrics:
        """Takes from the probabilities the totals that the task takes from its logits."""
        metadata, labels = self.source.metadata, self.record.labels
        threshold = settings.get("threshold")
        warn_of_other_labels(data, labels)
        label_ids, unseen = match_labels(data, labels)
        ids = dict(zip(data.label_counts, label_ids.tolist(), strict=False))
        totals: Totals = collections.defaultdict(float, count=data.size)
        by_row: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        size = settings.get("batch_size") or self.predictor.batch_size
        for rows in in_batches(progress(data.rows(), "Evaluating", "row", data.size), size):
            outputs = self.predictor.answer([row.texts for row in rows])
            sums, each = self._totals(outputs, rows, ids, threshold)
            for name, more in {**sums, "cut": outputs["truncated"].sum()}.items():
                totals[name] += more
            for name, part in each.items():
                by_row[name].append(part)
        if totals["cut"]:
            logger.warning(cut_note(data.name, int(totals["cut"]), data.size, metadata.max_length))
        joined = {name: np.concatenate(parts) for name, parts in by_row.items()}
        if metadata.target == "number":
            return regression.metrics(joined["answer"], joined["target"], metadata.spread or 1.0)
        if metadata.target == "multi_label":
            least = metadata.thresholds_under(threshold)
            return label_metrics.of_several(totals, labels, unseen, least)
        return {
            **label_metrics.from_totals(totals, labels, unseen),
            **confidence.metrics(
                confidence.Answers(**joined), metadata.abstention.under(threshold)
            ),
        }

    def _totals(
        self,
        outputs: Mapping[str, np.ndarray],
        rows: Sequence[Row],
        ids: Mapping[str, int],
        threshold: float | None,
    ) -> tuple[Totals, Totals]:
        """Returns sums over the rows, and arrays with a value for each."""
        metadata = self.source.metadata
        if metadata.target == "number":
            return {}, {"answer": outputs["value"], "target": np.array([row.label for row in rows])}
        probabilities = outputs["probabilities"]
        amounts = [x if isinstance(x := row.label, dict) else {str(x): 1.0} for row in rows]
        targets = np.zeros(probabilities.shape)
        for target, by_label in zip(targets, amounts, strict=True):
            for name, amount in by_label.items():
                if ids[name] >= 0:
                    target[ids[name]] = amount
        if metadata.target == "multi_label":
            given = ~abstains(probabilities, metadata.thresholds_under(threshold))
            return _of_several(probabilities, targets > 0, given), {}
        true = np.array([ids[likeliest(by_label)] for by_label in amounts])
        return _of_one(probabilities, targets, true)


def _of_one(
    probabilities: np.ndarray, targets: np.ndarray, true: np.ndarray
) -> tuple[Totals, Totals]:
    """`true` is each row's one or likeliest label."""
    answers = confidence.Answers(true, *likeliest_answers(probabilities))
    chances, seen, wanted = widened(probabilities), true >= 0, targets > 0
    right, inside = answers.given == true, true != OUT_OF_SCOPE
    counted = {"predicted": answers.given[inside], "support": true[seen], "hits": true[right]}
    sums = {
        "loss": -targets[wanted] @ np.log(np.maximum(chances[wanted], _LEAST)),
        "seen": seen.sum(),
        "correct": right.sum(),
        "out_of_scope": np.sum(~inside),
        **{name: np.bincount(ids, minlength=chances.shape[1]) for name, ids in counted.items()},
    }
    return sums, answers._asdict()


def _of_several(probabilities: np.ndarray, true: np.ndarray, given: np.ndarray) -> Totals:
    """Takes three [batch, classes]."""
    chances = np.where(
        true, np.maximum(probabilities, _LEAST), 1 - np.minimum(probabilities, _MOST)
    )
    terms = np.stack([2 * (given & true).sum(axis=1), given.sum(axis=1) + true.sum(axis=1)])
    return {
        "loss": -np.log(chances, dtype=np.float64).sum(),
        "products": terms @ terms.T,
        "predicted": given.sum(axis=0),
        "support": true.sum(axis=0),
        "hits": (given & true).sum(axis=0),
    }
