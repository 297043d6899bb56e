"""An .onnx classifier with fastText's interface, so that a pipeline changes one line.

This file is also `tfgcnn_lite.fasttext`, so its imports are relative.
"""

import numbers
import os
from typing import Any

import numpy as np

from .base.errors import UserError
from .inference.loading import open_onnx
from .inference.probabilities import Probabilities
from .inference.results import likeliest_first, ranked

__all__ = ["FastText", "load_model"]

_PREFIX = "__label__"
_ALL = -1


class FastText:
    """Get one from `load_model`.

    Attributes:
        labels: the label names, sorted, each with `__label__` before it.
    """

    def __init__(self, probabilities: Probabilities) -> None:
        self._probabilities, names = probabilities, probabilities.backend.metadata.labels
        is_marked = all(name.startswith(_PREFIX) for name in names)
        self._names = tuple(name if is_marked else _PREFIX + name for name in names)
        self._classes = np.array(self._names, object)
        self.labels: list[str] = list(self._names)

    def get_labels(self) -> list[str]:
        return list(self._names)

    def predict(
        self,
        text: str | list[str],
        k: int = 1,
        threshold: float = 0.0,
        on_unicode_error: str = "strict",
    ) -> tuple[Any, Any]:
        """Returns the `k` likeliest labels that reach `threshold`, and their probabilities.

        A `k` of -1 is for all labels. For one text they are a tuple and an array. For a list of
        texts they are a list of lists and a list of arrays. As in fastText, only this `threshold`
        applies, and not the export's own. Labels are always valid Unicode, so `on_unicode_error`
        changes nothing.
        """
        if type(k) is not int or type(threshold) is not float or (k < 1 and k != _ALL):
            k, threshold = _checked(k, threshold)
        top_k = None if k == _ALL else min(k, len(self._names))
        if isinstance(text, str):
            (chances,) = ranked(self._probabilities.of([text], "predict"), self._names, top_k)
            if threshold > 0:
                chances = {name: chance for name, chance in chances.items() if chance >= threshold}
            return tuple(chances), np.fromiter(chances.values(), np.float64, len(chances))
        values = self._probabilities.of(text, "predict")
        order = likeliest_first(values, top_k)
        names, rows = self._classes[order].tolist(), np.take_along_axis(values, order, axis=1)
        if threshold <= 0:
            return names, list(rows)
        counts = (rows.astype(np.float64) >= threshold).sum(axis=1).tolist()
        return (
            [own[:count] for own, count in zip(names, counts, strict=True)],
            [own[:count] for own, count in zip(rows, counts, strict=True)],
        )


def _checked(k: Any, threshold: Any) -> tuple[int, float]:
    if not isinstance(k, numbers.Integral) or (int(k) < 1 and k != _ALL):
        raise UserError(f"k={k!r:.60} is not valid.", "Give a whole number from 1, or -1 for all.")
    if not isinstance(threshold, numbers.Real):
        raise UserError(f"threshold={threshold!r:.60} is not valid.", "Give a number.")
    return int(k), float(threshold)


def load_model(path: str | os.PathLike[str]) -> FastText:
    """Opens a file that `tfgcnn export --format=onnx` wrote. Like fastText, it uses one core."""
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"load_model takes the path of an .onnx file, not a {type(path).__name__}.")
    backend = open_onnx(os.path.expanduser(path), threads=1)  # noqa: PTH111
    if backend.metadata.pairs or not backend.metadata.labels:
        raise UserError(
            f"{path} does not give labels for single texts, as a fastText model does.",
            "Open it with tfgcnn_lite.load.",
        )
    return FastText(Probabilities(backend))
