"""A classifier's `predict`, the same for a run, a SavedModel and an .onnx file."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..base.formatting import utf8
from .explanation import add_explanations
from .metadata import Metadata
from .results import Results, results_of
from .texts import Texts
from .word_spans import Span, word_spans

_MOST_ROWS, _MOST_CELLS = 4096, 4_000_000  # To ask for at once.


class Predictor(NamedTuple):
    """
    Attributes:
        outputs: takes the texts, and any second texts, as lists of bytes. It returns the export's
            `probabilities` or `value`, and `truncated`.
        roles: takes distinct characters, and returns each one's role by its code point.
    """

    metadata: Metadata
    outputs: Callable[..., Mapping[str, np.ndarray]]
    roles: Callable[[Iterable[str]], Mapping[int, str]]

    @property
    def batch_size(self) -> int:
        return min(max(_MOST_CELLS // max(len(self.metadata.labels), 1), 1), _MOST_ROWS)

    def answer(self, rows: Sequence[Texts]) -> Mapping[str, np.ndarray]:
        """The outputs for one row or more."""
        return self.outputs(*map(utf8, zip(*rows, strict=True)))

    def probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        """Returns float32 [rows, labels]."""
        found, size = np.empty((len(rows), len(self.metadata.labels)), np.float32), self.batch_size
        for start in range(0, len(rows), size):
            found[start : start + size] = self.answer(rows[start : start + size])["probabilities"]
        return found

    def predict(
        self,
        rows: Sequence[Texts],
        batch_size: int | None = None,
        top_k: int | None = None,
        threshold: float | None = None,
        explain: bool = False,
    ) -> Results:
        size, results = batch_size or self.batch_size, []
        for start in range(0, len(rows), size):
            outputs = self.answer(rows[start : start + size])
            results += results_of(outputs, self.metadata, top_k, threshold)
        if explain:
            self.explain(rows, results)
        return results

    def explain(self, rows: Sequence[Texts], results: Results) -> None:
        """Adds the explanations to the rows' results."""
        roles = self.roles({*itertools.chain.from_iterable(itertools.chain(*rows))})

        def spans_of(text: str, cut: bool) -> list[Span]:
            return word_spans(text, roles, self.metadata, self.truncates if cut else None)

        spans = [
            list(map(functools.partial(spans_of, cut=result["truncated"]), texts))
            for texts, result in zip(rows, results, strict=True)
        ]
        add_explanations(self.metadata, self.answer, rows, spans, results, self.batch_size)

    def truncates(self, text: str) -> bool:
        """Whether it has over max_length tokens."""
        return bool(self.answer([(text, "") if self.metadata.pairs else (text,)])["truncated"][0])
