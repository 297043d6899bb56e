"""Figures on labelled texts that help a user trust them: lengths, duplicates and leaks."""

import array
from typing import Any

import numpy as np

from tfgcnn.data.labels.names import exact_key, label_key
from tfgcnn.data.scanning import ScannedData, row_key
from tfgcnn.data.sources import Row


class RowFigures:
    """Watches a scan, and keeps a few numbers for each row."""

    def __init__(self, exact_labels: bool | None = None) -> None:
        self._key = exact_key if exact_labels else label_key
        self._columns = {name: array.array("q") for name in ("key", "label", "characters", "words")}
        self._numbers = array.array("d")

    def __call__(self, row: Row) -> None:
        columns, label = self._columns, row.label
        columns["key"].append(row_key(row))
        if isinstance(label, dict):
            label = str(
                sorted((self._key(name), amount) for name, amount in label.items() if amount)
            )
        elif isinstance(label, float):
            self._numbers.append(label)
        columns["label"].append(hash(self._key(str(label))))
        for text in (row.text,) if row.pair is None else (row.text, row.pair):
            columns["characters"].append(len(text))
            columns["words"].append(len(text.split()))

    def figures(self, data: ScannedData) -> dict[str, Any]:
        """Takes the data that it watched."""
        keys, labels = (np.array(self._columns[name]) for name in ("key", "label"))
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        return {
            "lengths": {unit: _spread(self._columns[unit]) for unit in ("characters", "words")},
            "duplicates": len(keys) - len(firsts),
            "near_copies": len(firsts) - len(np.unique(_copy_groups(data)[firsts])),
            "conflicting_duplicates": len(np.unique(groups[labels != labels[firsts[groups]]])),
            **({"values": _spread(self._numbers)} if self._numbers else {}),
        }

    def rows_also_in(self, other: "RowFigures") -> int:
        return int(np.isin(self._columns["key"], other._columns["key"]).sum())


def near_copies_of(train: ScannedData, test: ScannedData) -> int:
    """How many test rows have a training text, or a near copy of one."""
    groups = _copy_groups(train, test)
    return int(np.isin(groups[train.size :], groups[: train.size]).sum())


def _copy_groups(*data: ScannedData) -> np.ndarray:
    from tfgcnn.data.splits.near_copies import row_groups, side_groups  # It needs SciPy.

    return row_groups(side_groups(row.texts for own in data for row in own.rows()))


def _spread(values: "array.array[Any]") -> dict[str, float]:
    quantiles = np.quantile(values, [0, 0.5, 0.95, 1], method="inverted_cdf").tolist()
    return dict(zip(("min", "median", "p95", "max"), quantiles, strict=True))
