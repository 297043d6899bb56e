"""The token store: a source tokenized once into flat arrays, cached on disk and memory-mapped."""

import contextlib
import dataclasses
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import progress
from tfgcnn.data.scanning import ScannedData, group_key, likeliest, row_key
from tfgcnn.data.sources import Row
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.text import cache, tokenizer
from tfgcnn.engine.text.chunks import piped
from tfgcnn.engine.text.counting import count_chunk
from tfgcnn.engine.text.ragged import Ragged, longest
from tfgcnn.settings.task_flags import TextConfig

_LAYOUT = 4
_CHUNK_CHARACTERS = 1 << 18
_CHUNK_ROWS = 1 << 12
_ARRAYS = {
    **dict.fromkeys(("tokens", "second", "labels", "amount_labels"), "<i4"),
    **dict.fromkeys(("tokens_offsets", "second_offsets", "amounts_offsets", "keys"), "<i8"),
    "groups": "<i8",
    **dict.fromkeys(("amounts", "weights"), "<f8"),
}


@dataclasses.dataclass(frozen=True)
class TokenStore:
    """Every row's tokens. It knows nothing of splits or vocabularies, so many runs can share it.

    Attributes:
        words: every distinct token, spelled out.
        sides: int32 indices into `words`: the texts, and any second texts. A translator's targets
            are not cut, since outputs are compared with them.
        labels: int32 [rows], indices into the scan's sorted labels, of a row's one or likeliest
            label. Zeros for the other targets.
        amounts: float64, each row's number, or the amounts of its `amount_labels`.
        keys: int64 [rows], equal for rows with the same texts.
        groups: int64 [rows], equal within a group of --group_column, if that is given.
        weights: float64 [rows], those of --weight_column, if that is given.
        cut: how many texts were longer than the maximum length.
    """

    words: list[str]
    sides: tuple[Ragged, ...]
    labels: np.ndarray
    amounts: Ragged | None
    amount_labels: Ragged | None
    keys: np.ndarray
    groups: np.ndarray | None
    weights: np.ndarray | None
    cut: int

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """Those of each row's longest text."""
        return longest(self.sides, rows)

    def word_counts(self, rows: np.ndarray, side: int | None = None) -> np.ndarray:
        """How often each of `words` occurs in those rows, or in one side of them."""
        sides = self.sides if side is None else [self.sides[side]]
        starts = range(0, len(rows), _CHUNK_ROWS)
        chunks = (texts.take(rows[start:][:_CHUNK_ROWS]) for texts in sides for start in starts)
        counts = np.zeros(len(self.words), np.int64)
        for words, times in piped(chunks, tf.TensorSpec([None], tf.int32), count_chunk):
            counts[words] += times
        return counts


def cached_store(data: ScannedData, config: TextConfig, group: WorkerGroup = ALONE) -> TokenStore:
    def build(folder: Path) -> None:
        if group.is_chief:
            _build(folder, data, config)

    key = (
        f"rows {_LAYOUT} {data.target_type} {config.tokens} {config.max_length} {data.fingerprint}"
    )
    return cache.cached(key, build, _read, group)


def temporary_store(data: ScannedData, config: TextConfig) -> TokenStore:
    return cache.temporary(lambda folder: _build(folder, data, config), _read)


def _build(folder: Path, data: ScannedData, config: TextConfig) -> None:
    words: dict[bytes, int] = {}
    sizes = dict.fromkeys(_ARRAYS, 0)
    cut = 0
    with contextlib.ExitStack() as stack:
        opened = {name: stack.enter_context((folder / name).open("wb")) for name in _ARRAYS}

        def add(name: str, values: ArrayLike) -> None:
            array = np.asarray(values, _ARRAYS[name])
            opened[name].write(array.tobytes())
            sizes[name] += len(array)

        def add_rows(name: str, values: np.ndarray, lengths: np.ndarray) -> None:
            add(f"{name}_offsets", sizes[name] + np.cumsum(lengths))
            add(name, values)

        for name in ("tokens", "second", "amounts"):
            add(f"{name}_offsets", [0])
        chunks = _tokenized(data, config)
        for chunk in progress(chunks, "Tokenizing", "row", data.size, lambda one: len(one["keys"])):
            for name in ("tokens", "second"):
                distinct, indices, lengths, over = chunk[name]
                numbers = np.array([words.setdefault(word, len(words)) for word in distinct], "<i4")
                add_rows(name, numbers[indices], lengths)
                cut += int(over)
            add_rows("amounts", chunk["amounts"], chunk["amount_counts"])
            for name in ("amount_labels", "labels", "keys", "groups", "weights"):
                add(name, chunk[name])
        for file in opened.values():
            file.flush()
            os.fsync(file.fileno())
    index = {"sizes": sizes, "cut": cut, "words": [word.decode() for word in words]}
    (folder / "index.json").write_text(json.dumps(index), encoding="ascii")


def _tokenized(data: ScannedData, config: TextConfig) -> Iterator[Any]:
    """Yields chunks of rows, with each text column as `_split` gives it."""
    label_ids = {label: number for number, label in enumerate(data.label_counts)}

    def chunks() -> Iterator[dict[str, Any]]:
        rows = data.rows()
        for first in rows:
            chunk, size = [first], len(first.text)
            for row in itertools.islice(rows, _CHUNK_ROWS):
                chunk.append(row)
                size += len(row.text)
                if size > _CHUNK_CHARACTERS:
                    break
            yield _columns(chunk, data.target_type, label_ids)

    def split(chunk: dict[str, tf.Tensor]) -> dict[str, Any]:
        first = _split(chunk["tokens"], config, whole=False)
        second = _split(chunk["second"], config, whole=data.target_type == "sequence")
        return {**chunk, "tokens": first, "second": second}

    types = {"tokens": tf.string, "second": tf.string, "keys": tf.int64, "groups": tf.int64}
    types |= dict.fromkeys(("amounts", "weights"), tf.float64)
    types |= dict.fromkeys(("labels", "amount_labels", "amount_counts"), tf.int32)
    signature = {name: tf.TensorSpec([None], dtype) for name, dtype in types.items()}
    return piped(chunks(), signature, split)


def _columns(rows: list[Row], target_type: str, label_ids: Mapping[str, int]) -> dict[str, Any]:
    seconds = (str(row.label) if target_type == "sequence" else row.pair for row in rows)
    amounts: list[dict[int, float]] = []
    labels = []
    for row in rows:
        label = row.label
        if isinstance(label, dict):
            amounts.append({label_ids[name]: amount for name, amount in label.items()})
            label = likeliest(label) if target_type == "soft" else ""
        elif isinstance(label, float):
            amounts.append({0: label})
        labels.append(label_ids[str(label)] if target_type in ("label", "soft") else 0)
    return {
        "tokens": np.array(utf8(row.text for row in rows), object),
        "second": np.array(utf8(text for text in seconds if text is not None), object),
        "labels": labels,
        "keys": [row_key(row) for row in rows],
        "groups": [group_key(row) for row in rows if row.group is not None],
        "weights": [row.weight for row in rows if row.weight is not None],
        "amounts": [amount for by_label in amounts for amount in by_label.values()],
        "amount_labels": [label for by_label in amounts for label in by_label],
        "amount_counts": [len(by_label) for by_label in amounts],
    }


def _split(texts: tf.Tensor, config: TextConfig, whole: bool) -> tuple[tf.Tensor, ...]:
    """Returns the distinct tokens, each token's index there, the lengths, and how many are over."""
    tokens = tokenizer.split(texts, config.tokens)
    kept = tokens if whole else tokens[:, : config.max_length]
    over = tf.math.count_nonzero(tokens.row_lengths() > config.max_length)
    return *tf.unique(kept.values), kept.row_lengths(), over


def _read(folder: Path) -> TokenStore:
    index = json.loads((folder / "index.json").read_bytes())
    arrays = {n: cache.mapped(folder / n, dtype, index["sizes"][n]) for n, dtype in _ARRAYS.items()}

    def rows(name: str, offsets: str) -> Ragged | None:
        return Ragged(arrays[name], arrays[offsets]) if len(arrays[offsets]) > 1 else None

    sides = (rows(name, f"{name}_offsets") for name in ("tokens", "second"))
    return TokenStore(
        words=index["words"],
        sides=tuple(side for side in sides if side),
        labels=arrays["labels"],
        amounts=rows("amounts", "amounts_offsets"),
        amount_labels=rows("amount_labels", "amounts_offsets"),
        keys=arrays["keys"],
        groups=arrays["groups"] if len(arrays["groups"]) else None,
        weights=arrays["weights"] if len(arrays["weights"]) else None,
        cut=index["cut"],
    )
