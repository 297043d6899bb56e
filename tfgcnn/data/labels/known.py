"""Matching the labels of some data with those that a model has."""

from collections.abc import Sequence

import numpy as np

from tfgcnn.base.log import counted, listed, logger
from tfgcnn.data.scanning import ScannedData

# In place of an output's number: for a label that the model lacks, and for the --reject_label.
UNSEEN_LABEL, OUT_OF_SCOPE = -1, -2


def match_labels(data: ScannedData, labels: Sequence[str]) -> tuple[np.ndarray, dict[str, int]]:
    """Returns the `label_ids` and `unseen_labels` of `Examples`. A number is output 0."""
    key = data.key_with(labels)
    known = {key(label): number for number, label in enumerate(labels)}
    ids = {name: known.get(key(name), UNSEEN_LABEL) for name in data.label_counts}
    if data.reject_label:
        ids[data.reject_label] = OUT_OF_SCOPE
    unseen = {name: n for name, n in data.label_counts.items() if n and ids[name] == UNSEEN_LABEL}
    return np.array(list(ids.values()) or [0], np.int32), unseen


def warn_of_other_labels(data: ScannedData, labels: Sequence[str]) -> None:
    label_ids, unseen = match_labels(data, labels)
    matches = zip(data.label_counts, label_ids, strict=False)
    if merged := [
        f"{name!r} as {labels[n]!r}" for name, n in matches if n >= 0 and name != labels[n]
    ]:
        logger.warning(
            f"{data.name}: merged labels with the model's, reading {listed(merged, 30)}."
        )
    if unseen:
        logger.warning(
            f"{data.name} has labels that the model never saw: "
            f"{listed([repr(label) for label in unseen])}. "
            f"Their {counted(sum(unseen.values()), 'row')} will count as wrong."
        )
