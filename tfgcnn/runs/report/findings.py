"""What a model's answers on held-out rows show, beyond its metrics. It takes them in blocks."""

import collections
import dataclasses
from typing import Any, NamedTuple, Protocol

import numpy as np

BINS = 10

Result = dict[str, Any]


class Row(Protocol):
    """What the report shows of a row of the data."""

    @property
    def origin(self) -> str: ...

    @property
    def number(self) -> int: ...

    @property
    def texts(self) -> tuple[str, ...]: ...


class Case(NamedTuple):
    """A row to show. `wanted` and `given` are labels, numbers or texts."""

    row: Row
    wanted: str | float
    given: str | float
    result: Result
    badness: float = 0.0  # The probability of a wrong answer, or the size of an error.


@dataclasses.dataclass
class Findings:
    """
    Attributes:
        cases: the worst mistakes first, or a translator's samples.
        samples: what a language model writes.
        confusions: rows by true label and answer.
        bins: for each tenth of the probabilities: their number, their sum, and how many came true.
        points: the target and the answer of some rows, for a number.
    """

    cases: list[Case] = dataclasses.field(default_factory=list)
    samples: list[str] = dataclasses.field(default_factory=list)
    confusions: collections.Counter[tuple[str, str]] = dataclasses.field(
        default_factory=collections.Counter
    )
    bins: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((BINS, 3)))
    points: list[tuple[float, float]] = dataclasses.field(default_factory=list)
