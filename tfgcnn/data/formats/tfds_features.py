"""The features of a tensorflow-datasets data set, as the columns of a table."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.data.formats.table import as_cell

_BATCH = 512
_HIDDEN = -1  # What stands for a label that is not published.


class _Column(NamedTuple):
    kind: str  # "text", "class", "number" or "other"
    key: str
    language: str | None = None


class Features:
    """A feature `key` with several languages has the columns `key.LANGUAGE`."""

    def __init__(self, tfds: Any, builder: Any) -> None:
        self._tfds, self._builder = tfds, builder
        described, kinds = builder.info.features, tfds.features
        self._described = dict(described.items()) if hasattr(described, "items") else {}
        self.columns: dict[str, _Column] = {}
        for key, feature in sorted(self._described.items()):
            if isinstance(feature, kinds.Translation | kinds.TranslationVariableLanguages):
                for language in sorted(feature.languages or ()):
                    self.columns[f"{key}.{language}"] = _Column("text", key, language)
            elif isinstance(feature, kinds.Tensor) and feature.shape == ():
                self.columns[key] = _Column(self._kind(feature), key)

    def dataset(self, split: str) -> Any:
        wanted = dict.fromkeys((column.key for column in self.columns.values()), True)
        # A data set that is one `Translation` cannot be decoded in part.
        is_all = len(wanted) == len(self._described)
        decoders = None if is_all else self._tfds.decode.PartialDecoding(wanted)
        return self._builder.as_dataset(split, decoders=decoders).padded_batch(_BATCH)

    def cells(self, dataset: Any, hidden: Collection[str]) -> Iterator[list[str]]:
        for batch in dataset.as_numpy_iterator():
            columns = [self._cells(name, batch, name in hidden) for name in self.columns]
            yield from map(list, zip(*columns, strict=True))

    def roles(self, target_type: str) -> dict[str, str]:
        """The supervised keys decide, and else a feature that is the only one of its kind."""
        inputs, targets = map(_keys_in, (self._builder.info.supervised_keys or ((), ()))[:2])
        texts, classes = self._of("text"), self._of("class")
        plain = [name for name in texts if self.columns[name].language is None]
        given = _only("text", [name for name in inputs if name in texts] or plain)
        targets = [name for name in targets if name in self.columns and name not in inputs]
        kind = {"sequence": "text", "number": "number"}.get(target_type, "class")
        fitting = [name for name in targets if name in self._of(kind)]
        # A column for each label is found by its values.
        others = targets if target_type in ("label", "number", "sequence") else []
        labels = fitting or (classes if kind == "class" else []) or others or classes
        return given | _only("label", [name for name in labels if name not in given.values()])

    def hidden_in(self, split: str) -> set[str]:
        """The numbers whose -1 is no value: it fills a whole split, and is in no other asked for.

        A slice is judged by its whole split, since a few real values may all be -1.
        """
        splits, hidden, partly = self._builder.info.splits, set(), []
        asked = re.split(r"\s*\+\s*", re.sub(r"\[.*?]", "", split).strip())
        for name in [name for name in splits if name in asked or "all" in asked]:
            filled = set(self._of("number")) if splits[name].num_examples else set()
            for batch in self.dataset(name).as_numpy_iterator() if filled else ():
                if not (filled := {key for key in filled if (batch[key] == _HIDDEN).all()}):
                    break
            hidden |= filled
            partly += [(name, filled)] if splits[name].num_examples else []
        for name, filled in partly:
            for batch in self.dataset(name).as_numpy_iterator() if hidden - filled else ():
                hidden -= {key for key in hidden - filled if (batch[key] == _HIDDEN).any()}
        return hidden

    def _of(self, kind: str) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind == kind]

    def _kind(self, feature: Any) -> str:
        if isinstance(feature, self._tfds.features.ClassLabel):
            return "class"
        if isinstance(feature, self._tfds.features.Text):
            return "text"
        return {"f": "number", "i": "number"}.get(np.dtype(feature.np_dtype).kind, "other")

    def _cells(self, name: str, batch: Any, hidden: bool) -> list[str]:
        kind, key, language = self.columns[name]
        values: list[Any] = _in_language(batch[key], language) if language else batch[key].tolist()
        if kind == "class":
            names = self._described[key].names
            return ["" if value < 0 else names[value] for value in values]
        values = [None if hidden and value == _HIDDEN else value for value in values]
        return [v.decode(errors="replace") if isinstance(v, bytes) else as_cell(v) for v in values]


def _in_language(texts: dict[str, np.ndarray], language: str) -> list[bytes]:
    """Where each row lists its own languages, it may lack this one, or have it twice."""
    if language in texts:
        return texts[language].tolist()
    rows = zip(texts["language"] == language.encode(), texts["translation"], strict=True)
    return [next(iter(row[found]), b"") for found, row in rows]


def _keys_in(nest: Any) -> list[str]:
    if isinstance(nest, str):
        return [nest]
    parts = nest.values() if isinstance(nest, dict) else nest
    return [key for part in parts for key in _keys_in(part)]


def _only(role: str, names: list[str]) -> dict[str, str]:
    return {role: names[0]} if len(names) == 1 else {}
