"""The classifier as a scikit-learn estimator."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from tfgcnn.api.driver import fit_and_calibrate, reading
from tfgcnn.api.opening import packed, unpacked
from tfgcnn.api.request import Request
from tfgcnn.api.run import Run, after_training
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, called_from
from tfgcnn.base.log import logger
from tfgcnn.data.formats.table import as_cell
from tfgcnn.data.labels.names import label_key
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import FLAGS, OPTIONS, unknown_flag
from tfgcnn.settings.own_network import name_of
from tfgcnn.settings.training_flags import DeviceConfig

__all__ = ["TextClassifier"]


class _InvalidInput(UserError, ValueError):
    """scikit-learn's callers expect a ValueError."""


@contextlib.contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        with called_from("python"):
            yield
    except UserError as error:
        raise _InvalidInput(error.problem, error.advice) from None


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Gives each raw text one label. It can be cloned and pickled, and leaves no folder behind.

    Args:
        **flags: the flags of `tfgcnn.train` for the text, model, training and devices.

    Attributes:
        classes_: the sorted labels, as `fit` got them.
    """

    def __init__(self, **flags: Any) -> None:
        self.__dict__.update(flags)
        self._flags = sorted(flags)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The flags that were given. The others have no value yet: a preset may set them."""
        return {name: vars(self)[name] for name in sorted({*self._flags, *OPTIONS} & {*vars(self)})}

    @_as_value_errors()
    def set_params(self, **flags: Any) -> Self:
        _check(flags)
        self.__dict__.update(flags)
        return self

    @_as_value_errors()
    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """`X` is a list, array or pandas column of strings. `sample_weight` has one for each."""
        _check(flags := self.get_params())
        texts, y = _texts(X), column_or_1d(y, warn=True)
        check_consistent_length(texts, y)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        names = _names(classes)
        columns = {"text": texts, "label": [names[number] for number in numbers]}
        if sample_weight is not None:
            columns["weight"] = column_or_1d(sample_weight, dtype=float).tolist()
            check_consistent_length(texts, columns["weight"])
            flags["weight_column"] = "weight"
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        with files.scratch() as folder, tf_setup.hushed(logger, logging.WARNING):
            request = Request.of(folder, train_data=rows, target="label", **flags)
            with reading(request) as data:
                model = fit_and_calibrate(data)[1].model
            run = after_training(RunFolder(Path(folder)), model)
        self._files = packed(model)
        self._run, self.classes_ = run, classes
        return self

    @_as_value_errors()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns [texts, classes], in the order of `classes_`."""
        check_is_fitted(self, "classes_")
        names, results = _names(self.classes_), self._run.predict(_texts(X))
        # A label whose texts were all empty was never trained.
        rows = [[result["probabilities"].get(name, 0.0) for name in names] for result in results]
        chances = np.array(rows).reshape(-1, len(names))
        return chances / chances.sum(axis=1, keepdims=True)  # To within float64's rounding.

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    @functools.cached_property
    def _run(self) -> Run:
        """After unpickling."""
        device = DeviceConfig(self.get_params().get("device") or "auto")
        return Run(RunFolder(Path(os.devnull)), unpacked(self._files, device))

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_run"}
        if "_files" in state and isinstance(state.get("model"), type):
            state["model"] = str(name_of(state["model"]))  # So that unpickling imports no network.
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags


def _check(flags: dict[str, Any]) -> None:
    for name in flags:
        if name in FLAGS and not FLAGS[name].estimator:
            raise UserError(f"TextClassifier does not take {name}.", "For that, use tfgcnn.train.")
        if name not in OPTIONS:
            raise unknown_flag(name, [other for other in OPTIONS if OPTIONS[other].estimator])


def _texts(X: Any) -> list[str]:
    """A missing text is an empty one, which `fit` skips with a warning."""
    cells = np.asarray(X if hasattr(X, "shape") or isinstance(X, str) else list(X), object)
    if cells.ndim not in (1, 2) or cells.shape[1:] not in ((), (1,)):
        raise UserError(f"X has the shape {cells.shape}.", "Give one list or column of strings.")
    for number, cell in enumerate(cells.ravel(), 1):
        if not isinstance(cell, str) and as_cell(cell):
            raise UserError(f"X, row {number}: found {cell!r:.60}.", "Give a string.")
    return list(map(as_cell, cells.ravel()))


def _names(classes: np.ndarray) -> list[str]:
    """Their own, which --init_from matches, unless the reader would merge or skip some."""
    names = [as_cell(label).strip() for label in classes.tolist()]
    if len({label_key(name) for name in names} - {""}) == len(names):
        return names
    return [f"class {number}" for number in range(len(names))]
