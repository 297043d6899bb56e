"""Figures on labelled texts that help a user trust them: lengths, duplicates and leaks."""

import array
from typing import Any

import numpy as np

from tfgcnn.data.sources import Row
from tfgcnn.data.survey import Survey, text_key


class Tally:
    """Watches a survey, and keeps a few numbers for each row."""

    def __init__(self) -> None:
        self._spellings: dict[str, int] = {}
        self._columns = {name: array.array("q") for name in ("key", "label", "characters", "words")}

    def __call__(self, row: Row) -> None:
        label = self._spellings.setdefault(row.label, len(self._spellings))
        values = text_key(row.text), label, len(row.text), len(row.text.split())
        for column, value in zip(self._columns.values(), values, strict=True):
            column.append(value)

    def figures(self, data: Survey) -> dict[str, Any]:
        keys = np.array(self._columns["key"])
        numbers = {label: number for number, label in enumerate(data.label_counts)}
        merged = np.array([numbers[data.spellings[spelling]] for spelling in self._spellings])
        labels = merged[np.array(self._columns["label"])]
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        return {
            "lengths": {unit: _spread(self._columns[unit]) for unit in ("characters", "words")},
            "duplicates": len(keys) - len(firsts),
            "conflicting_duplicates": len(np.unique(groups[labels != labels[firsts[groups]]])),
        }

    def rows_also_in(self, other: "Tally") -> int:
        return int(np.isin(self._columns["key"], other._columns["key"]).sum())


def _spread(lengths: "array.array[int]") -> dict[str, int]:
    quantiles = np.quantile(lengths, [0, 0.5, 0.95, 1], method="inverted_cdf").tolist()
    return dict(zip(("min", "median", "p95", "max"), map(int, quantiles), strict=True))
