"""An .onnx classifier as a block of a datatrove pipeline, which can run on many machines.

This file is also `tfgcnn_lite.datatrove`, so its imports of our own code are relative.
"""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from datatrove.data import Document
from datatrove.io import cached_asset_path_or_download
from datatrove.pipeline.filters.base_filter import BaseFilter
from datatrove.pipeline.writers.disk_base import DiskWriter
from datatrove.utils.text import SPLIT_TEXT_DOCUMENTS, split_into_parts

from .base.errors import UserError
from .inference.loading import open_onnx
from .inference.probabilities import Probabilities

__all__ = ["ClassifierFilter"]

_PREFIX = "__label__"
Rule = tuple[str, float]  # A label, and its least probability.


class ClassifierFilter(BaseFilter):
    """Stands in for datatrove's `FastTextClassifierFilter`, and takes its arguments.

    The model is opened on first use, on one core, and is no part of a pickle.

    Args:
        model_url: the path of a file that `tfgcnn export --format=onnx` wrote, or a URL.
        keep_labels: keeps a text if any of these labels reaches its probability.
        remove_labels: keeps it unless one of these does.
        save_labels_in_metadata: adds each label's probability, as `__label__NAME`.
        exclusion_writer: gets the documents that are dropped, with their text.
        newline_replacement: what the model reads for a line end. Unlike fastText, it needs none.
        filter_mode: DOCUMENT, or PARAGRAPH or SENTENCE to judge and drop each on its own.
        batch_size: how many documents the model takes at once.
    """

    name = "tfgcnn"

    def __init__(
        self,
        model_url: str | os.PathLike[str],
        keep_labels: Rule | Sequence[Rule] | None = None,
        remove_labels: Rule | Sequence[Rule] | None = None,
        save_labels_in_metadata: bool = True,
        exclusion_writer: DiskWriter | None = None,
        newline_replacement: str = "\n",
        filter_mode: str = SPLIT_TEXT_DOCUMENTS,
        batch_size: int = 256,
    ) -> None:
        super().__init__(exclusion_writer, batch_size)
        if keep_labels and remove_labels:
            raise ValueError("Give keep_labels or remove_labels, not both.")
        self.model_url = os.fspath(model_url)
        self.keep_labels, self.remove_labels = _rules(keep_labels), _rules(remove_labels)
        self.save_labels_in_metadata = save_labels_in_metadata
        self.newline_replacement, self.filter_mode = newline_replacement, filter_mode
        self._model: Probabilities | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_model": None}

    def filter(self, doc: Document) -> bool:
        return self.filter_batch([doc])[0]

    def filter_batch(self, batch: list[Document]) -> list[bool]:
        model = self._model = self._model or self._opened()
        names = [_PREFIX + label.removeprefix(_PREFIX) for label in model.backend.metadata.labels]
        parts = [split_into_parts(document.text, mode=self.filter_mode) for document in batch]
        texts = [x.strip().replace("\n", self.newline_replacement) for own in parts for x in own]
        probabilities = model.of(texts, "filter").astype(np.float64)
        passes = self._passes(probabilities, names)
        bounds = itertools.pairwise([0, *itertools.accumulate(map(len, parts))])
        verdicts = []
        for document, own, (start, end) in zip(batch, parts, bounds, strict=True):
            if self.save_labels_in_metadata and own:
                means = probabilities[start:end].mean(axis=0).tolist()
                document.metadata.update(zip(names, means, strict=True))
            for is_kept in passes[start:end]:
                self.stat_update("kept_span" if is_kept else "removed_span")
            text = "".join(itertools.compress(own, passes[start:end]))
            verdicts.append(bool(text.strip()))
            if verdicts[-1]:
                document.text = text
        return verdicts

    def _opened(self) -> Probabilities:
        path = os.path.expanduser(self.model_url.removeprefix("file://"))  # noqa: PTH111
        if "://" in path:
            path = cached_asset_path_or_download(path, namespace="filters", subfolder="tfgcnn")
        backend = open_onnx(path, threads=1)
        if backend.metadata.pairs or not backend.metadata.labels:
            raise UserError(f"{path} does not give labels for single texts.", "Give one that does.")
        return Probabilities(backend)

    def _passes(self, probabilities: np.ndarray, names: list[str]) -> list[bool]:
        is_reached = np.zeros(len(probabilities), bool)
        for label, least in self.keep_labels or self.remove_labels:
            if (name := _PREFIX + label.removeprefix(_PREFIX)) not in names:
                known = ", ".join(own.removeprefix(_PREFIX) for own in names)
                raise ValueError(f"{self.model_url} has no label {label!r}. It has {known:.1000}.")
            is_reached |= probabilities[:, names.index(name)] >= least
        return (is_reached if self.keep_labels else ~is_reached).tolist()


def _rules(given: Any) -> list[Rule]:
    rules = [given] if given and isinstance(given[0], str) else given or []
    try:
        return [(str(label), float(least)) for label, least in rules]
    except (TypeError, ValueError):
        raise ValueError(f"{given!r} is not a (label, probability), or a list of them.") from None
