"""A classifier's `predict`, written once over any `Backend`."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ..base.formatting import utf8
from .backend import Backend, Scores
from .explanation import add_explanations
from .results import Results
from .targets import target_of
from .texts import Texts
from .word_spans import Span, word_spans

_MOST_ROWS, _MOST_CELLS = 4096, 4_000_000  # To ask for at once.


class Predictor:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.metadata = backend, backend.metadata
        self.target = target_of(self.metadata)
        self.batch_size = min(max(_MOST_CELLS // max(len(self.metadata.labels), 1), 1), _MOST_ROWS)

    def scores(self, rows: Sequence[Texts]) -> Scores:
        """For one row or more."""
        return self.backend.scores(*map(utf8, zip(*rows, strict=True)))

    def probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        """Returns float32 [rows, labels]."""
        found, size = np.empty((len(rows), len(self.metadata.labels)), np.float32), self.batch_size
        for start in range(0, len(rows), size):
            found[start : start + size] = self.scores(rows[start : start + size]).values
        return found

    def predict(
        self,
        rows: Sequence[Texts],
        batch_size: int | None = None,
        top_k: int | None = None,
        threshold: float | None = None,
        explain: bool = False,
    ) -> Results:
        size, target, results = batch_size or self.batch_size, self.target.under(threshold), []
        for start in range(0, len(rows), size):
            values, truncated, _ = self.scores(rows[start : start + size])
            for result, cut in zip(target.results(values, top_k), truncated.tolist(), strict=True):
                result["truncated"] = cut
                results.append(result)
        if explain:
            self.explain(rows, results)
        return results

    def explain(self, rows: Sequence[Texts], results: Results) -> None:
        """Adds the explanations to the rows' results."""
        roles = self.backend.roles.look_up({*itertools.chain.from_iterable(itertools.chain(*rows))})

        def spans_of(text: str, cut: bool) -> list[Span]:
            return word_spans(text, roles, self.metadata, self.truncates if cut else None)

        spans = [
            list(map(functools.partial(spans_of, cut=result["truncated"]), texts))
            for texts, result in zip(rows, results, strict=True)
        ]
        add_explanations(self.metadata, self._evidence, rows, spans, results, self.batch_size)

    def truncates(self, text: str) -> bool:
        """Whether it has over max_length tokens."""
        return bool(self.scores([(text, "") if self.metadata.pairs else (text,)]).truncated[0])

    def _evidence(self, rows: Sequence[Texts]) -> np.ndarray:
        return self.target.evidence(self.scores(rows).values)
