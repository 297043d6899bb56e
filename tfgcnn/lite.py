"""Runs a classifier that tfgcnn exported as an .onnx file, without TensorFlow.

This file is also the `tfgcnn_lite` package's own, so its imports are relative.
"""

import importlib
import numbers
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import fasttext
from .base.errors import UserError
from .base.version import VERSION as __version__
from .inference.loading import NativeFile, open_onnx
from .inference.predictor import Predictor
from .inference.probabilities import Probabilities
from .inference.targets import OneLabel
from .inference.texts import Texts, as_pairs, as_texts

if TYPE_CHECKING:
    from .inference.onnx_model import OnnxModel

__all__ = ["Classifier", "UserError", "__version__", "fasttext", "load"]


def __getattr__(name: str) -> Any:
    """The block for datatrove is imported on first use, since it needs that package."""
    if name == "datatrove":
        return importlib.import_module(f"{__package__}.datatrove")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class Classifier:
    """Get one from `load`. It can be pickled, shared between threads and used after a fork.

    Attributes:
        labels: the label names, sorted. A model that gives a number has none.
        backend: what runs the file: "native" for the native core, or "onnxruntime".
    """

    def __init__(self, model: "NativeFile | OnnxModel") -> None:
        self._model, self._predictor, self._probabilities = (
            model,
            Predictor(model),
            Probabilities(model),
        )
        self._names, target = tuple(model.metadata.labels), self._predictor.target
        self.labels: list[str] = list(self._names)
        self.backend: str = model.name
        # For the usual model the core makes whole results, which takes a fraction of the time.
        is_usual = isinstance(target, OneLabel) and not any(target.thresholds)
        self._results = model.core.results if isinstance(model, NativeFile) and is_usual else None

    def __repr__(self) -> str:
        return f"<{__name__}.Classifier {self._model.file.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    def predict(
        self,
        texts: Iterable[str] | Iterable[Sequence[str]],
        *,
        top_k: int | None = None,
        threshold: float | None = None,
        explain: bool = False,
    ) -> list[dict[str, Any]]:
        """Returns one result for each text, or each (text, text_pair), as `tfgcnn.Run` does.

        A result has the `label`, its `probability`, the `probabilities` of all labels (or the
        `top_k` likeliest) from most to least likely, and whether the text was `truncated`.
        The `label` is None if its probability is below `threshold`, by default the export's own.
        Other models give `labels` or a `value` instead. `explain` adds an `explanation`: each
        `word` of the text, its `start` and `end`, and its `weight`.
        """
        is_plain = top_k is None or (type(top_k) is int and 0 < top_k < 2**31)
        if self._results and is_plain and threshold is None and not explain:
            results = self._results(texts, self._names, top_k or 0)
            if results is not None:
                return results
        if top_k is not None:
            wanted = "a whole number, at least 1 and below 2^31"
            top_k = int(self._checked("top_k", top_k, numbers.Integral, 1, 2**31 - 1, wanted))
        if threshold is not None:
            wanted = "a number, at least 0 and at most 1"
            threshold = float(self._checked("threshold", threshold, numbers.Real, 0, 1, wanted))
        if explain and explain != 1:
            raise UserError(f"explain={explain} is not valid.", "Give true or false.")
        return self._predictor.predict(self._rows(texts), None, top_k, threshold, explain)

    def predict_proba(self, texts: Iterable[str] | Iterable[Sequence[str]]) -> np.ndarray:
        """Returns float32 [texts, labels], in the order of `labels`: the fastest way."""
        if not self.labels:
            raise UserError(
                "This model gives a number, so it has no probabilities.", "Use predict."
            )
        return self._probabilities.of(texts, "predict_proba")

    def _rows(self, texts: Any) -> list[Texts]:
        return as_pairs(texts) if self._model.metadata.pairs else as_texts(texts, "predict")

    def _checked(self, name: str, value: Any, kind: Any, least: int, most: int, wanted: str) -> Any:
        if isinstance(value, bool) or not isinstance(value, kind) or not least <= value <= most:
            raise UserError(f"{name}={value} is not valid.", f"Give {wanted}.")
        if not self.labels:
            raise UserError(
                f"{name} does not apply to target=number, only to label and soft and multi_label.",
                "Leave it out.",
            )
        return value


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Classifier:
    """Opens a file that `tfgcnn export --format=onnx` wrote.

    Args:
        threads: the most cores that one large batch may use. Default: all, up to four.

    Raises:
        UserError: if the file is missing, damaged, not from tfgcnn, or of a newer format.
    """
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"load takes the path of an .onnx file, not a {type(path).__name__}.")
    return Classifier(open_onnx(os.path.expanduser(path), threads))  # noqa: PTH111
