"""Summing a classifier's answers on held-out rows into what the report shows."""

import itertools
from collections.abc import Sequence

import numpy as np

from tfgcnn.data.labels.names import key_among
from tfgcnn.data.scanning import likeliest
from tfgcnn.data.sources import Row
from tfgcnn.inference.targets import Number, OneLabel, SeveralLabels, Target
from tfgcnn.runs.report.findings import BINS, Case, Findings, Result

_CASES = 20
_MOST_POINTS = 1000


class Tally:
    """Sums a classifier's results on `size` rows into `findings`."""

    def __init__(self, target: Target, size: int) -> None:
        self.findings = Findings()
        cases = {OneLabel: self._one, SeveralLabels: self._several, Number: self._number}
        self._case_of = cases[type(target)]
        self._key = key_among(target.labels)
        self._names = {self._key(label): label for label in target.labels}
        self._plotted = itertools.cycle([True, *[False] * (size // _MOST_POINTS)])

    def add(self, rows: Sequence[Row], results: Sequence[Result]) -> None:
        cases = [*self.findings.cases, *filter(None, map(self._case_of, rows, results))]
        self.findings.cases = sorted(cases, key=lambda case: -case.badness)[:_CASES]

    def _one(self, row: Row, result: Result) -> Case | None:
        wanted = self._name(likeliest(row.label) if isinstance(row.label, dict) else str(row.label))
        given, chance = next(iter(result["probabilities"].items()))
        self.findings.confusions[wanted, given] += 1
        self._bin([chance], [given == wanted])
        return None if given == wanted else Case(row, wanted, given, result, chance)

    def _several(self, row: Row, result: Result) -> Case | None:
        """A missed label counts as confused with each that was wrongly given."""
        assert isinstance(row.label, dict)
        wanted, given = set(map(self._name, row.label)), set(result["labels"])
        chances = result["probabilities"]
        self.findings.confusions.update((label, label) for label in wanted & given)
        self.findings.confusions.update(itertools.product(wanted - given, given - wanted))
        self._bin(list(chances.values()), [label in wanted for label in chances])
        if wanted == given:
            return None
        # Most labels are unlikely, so missing one says less of the row than insisting on another.
        surest = max((chances[label] for label in given - wanted), default=0.0)
        return Case(row, ", ".join(sorted(wanted)), ", ".join(result["labels"]), result, surest)

    def _number(self, row: Row, result: Result) -> Case | None:
        assert isinstance(row.label, float)
        if next(self._plotted):
            self.findings.points.append((row.label, result["value"]))
        return Case(row, row.label, result["value"], result, abs(result["value"] - row.label))

    def _name(self, label: str) -> str:
        return self._names.get(self._key(label), label)

    def _bin(self, chances: Sequence[float], came_true: Sequence[bool]) -> None:
        places = np.minimum((np.array(chances) * BINS).astype(int), BINS - 1)
        np.add.at(self.findings.bins, places, np.c_[np.ones(len(chances)), chances, came_true])
