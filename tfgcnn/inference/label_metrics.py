"""Accuracy, precision, recall and F1 from counts."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..base import intervals
from ..base.formatting import Metrics

Totals = Mapping[str, np.ndarray]


def from_totals(totals: Totals, labels: Sequence[str], unseen: Mapping[str, int]) -> Metrics:
    """`unseen` counts the rows of each label that the model lacks.

    Those rows are wrong in every figure but the loss, which would be infinite and leaves them out.
    Rows of the --reject_label count in none.
    """
    if not (count := int(totals["count"] - totals["out_of_scope"])):
        return {"count": 0, "loss": 0.0, "accuracy": None}
    metrics: Metrics = {
        "count": count,
        "loss": float(totals["loss"] / totals["seen"]) if totals["seen"] else None,
        "accuracy": float(totals["correct"] / count),
    }
    if "support" not in totals:  # Training steps do not count by label.
        return metrics
    metrics["interval"] = intervals.of_share(float(totals["correct"]), count)
    return {**metrics, **by_label(totals, labels, unseen, labels_per_error=2)}


def of_several(
    totals: Totals, labels: Sequence[str], unseen: Mapping[str, int], thresholds: Sequence[float]
) -> Metrics:
    """The loss is the mean over the texts and the labels."""
    loss = float(totals["loss"] / totals["count"] / len(labels))
    metrics: Metrics = {"count": int(totals["count"]), "loss": loss}
    if "support" not in totals:
        return metrics
    metrics |= by_label(totals, labels, unseen, labels_per_error=1)
    for label, least in zip(labels, thresholds, strict=True):
        metrics["per_label"][label]["threshold"] = least
    everything = totals["predicted"].sum() + totals["support"].sum() + sum(unseen.values())
    micro = float(2 * totals["hits"].sum() / max(everything, 1))
    interval = intervals.of_ratio(micro, everything, totals["products"])
    return {"micro_f1": micro, "interval": interval, **metrics}


def by_label(
    totals: Totals, labels: Sequence[str], unseen: Mapping[str, int], labels_per_error: int
) -> Metrics:
    columns = (totals[name].astype(int).tolist() for name in ("hits", "predicted", "support"))
    counts = dict(zip(labels, zip(*columns, strict=True), strict=True))
    counts.update({label: (0, 0, rows) for label, rows in unseen.items()})
    per_label = {
        label: {
            "precision": hits / max(predicted, 1),
            "recall": hits / max(support, 1),
            "f1": 2 * hits / max(predicted + support, 1),
            "support": support,
        }
        for label, (hits, predicted, support) in counts.items()
    }
    # As in scikit-learn, a label that neither occurs nor is predicted does not lower the mean.
    scores = [per_label[label]["f1"] for label, numbers in counts.items() if any(numbers)]
    interval = [0.0, 0.0]
    if scores:
        hits, predicted, support = np.array(list(filter(any, counts.values()))).T
        interval = intervals.of_macro_f1(hits, predicted + support - 2 * hits, labels_per_error)
    return {
        "macro_f1": sum(scores) / max(len(scores), 1),
        "macro_f1_interval": interval,
        "per_label": per_label,
        "unseen_labels": list(unseen),
    }
