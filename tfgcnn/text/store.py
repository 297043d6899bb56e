"""The token store: a source tokenized once into flat arrays, cached on disk and memory-mapped."""

import contextlib
import dataclasses
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfgcnn.config import TextConfig
from tfgcnn.data.survey import Survey, text_key, utf8
from tfgcnn.notes import progress
from tfgcnn.text import cache, tokenizer

_LAYOUT = 2
_CHUNK_CHARACTERS = 1 << 18
_CHUNK_ROWS = 1 << 12


@dataclasses.dataclass(frozen=True)
class TokenStore:
    """Every row's tokens. It knows nothing of splits or vocabularies, so many runs can share it.

    Attributes:
        words: every distinct token, spelled out.
        tokens: int32 [all tokens], indices into `words`, row after row.
        offsets: int64 [rows + 1], where each row starts in `tokens`.
        labels: int32 [rows], indices into the survey's sorted labels.
        keys: int64 [rows], equal for rows with the same text.
        cut: how many texts were longer than the maximum length.
    """

    words: list[str]
    tokens: np.ndarray
    offsets: np.ndarray
    labels: np.ndarray
    keys: np.ndarray
    cut: int

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return self.offsets[rows + 1] - self.offsets[rows]

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The tokens of those rows, joined end to end."""
        lengths = self.lengths(rows)
        shifts = self.offsets[rows] - (np.cumsum(lengths) - lengths)
        return self.tokens[np.repeat(shifts, lengths) + np.arange(lengths.sum())]

    def word_counts(self, rows: np.ndarray) -> np.ndarray:
        """How often each of `words` occurs in those rows."""
        counts = np.zeros(len(self.words), np.int64)
        for start in range(0, len(rows), _CHUNK_ROWS):
            np.add.at(counts, self.take(rows[start : start + _CHUNK_ROWS]), 1)
        return counts


def cached_store(data: Survey, config: TextConfig) -> TokenStore:
    key = f"rows {_LAYOUT} {config.tokens} {config.max_length} {data.fingerprint}"
    return cache.cached(key, lambda folder: _build(folder, data, config), _read)


def temporary_store(data: Survey, config: TextConfig) -> TokenStore:
    return cache.temporary(lambda folder: _build(folder, data, config), _read)


def _build(folder: Path, data: Survey, config: TextConfig) -> None:
    max_length = config.max_length
    words: dict[bytes, int] = {}
    total = cut = 0
    with contextlib.ExitStack() as stack:
        tokens, offsets, labels, keys = (
            stack.enter_context((folder / name).open("wb"))
            for name in ("tokens", "offsets", "labels", "keys")
        )
        offsets.write(np.zeros(1, "<i8").tobytes())
        chunks = progress(
            _tokenized(data, config),
            "Tokenizing",
            "row",
            data.size,
            lambda chunk: len(chunk[-1]),
        )
        for distinct, indices, lengths, label_ids, text_keys in chunks:
            numbers = np.array([words.setdefault(word, len(words)) for word in distinct], "<i4")
            tokens.write(numbers[indices].tobytes())
            ends = total + np.cumsum(np.minimum(lengths, max_length))
            offsets.write(ends.astype("<i8").tobytes())
            labels.write(label_ids.astype("<i4").tobytes())
            keys.write(text_keys.astype("<i8").tobytes())
            total += len(indices)
            cut += int((lengths > max_length).sum())
        for file in (tokens, offsets, labels, keys):
            file.flush()
            os.fsync(file.fileno())
    index = {"rows": data.size, "tokens": total, "cut": cut, "words": [w.decode() for w in words]}
    (folder / "index.json").write_text(json.dumps(index), encoding="ascii")


def _tokenized(data: Survey, config: TextConfig) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields chunks: distinct tokens, each token's index there, uncut lengths, labels, keys."""
    label_ids = {label: number for number, label in enumerate(data.label_counts)}

    def chunks() -> Iterator[tuple[np.ndarray, list[int], list[int]]]:
        rows = data.rows()
        for first in rows:
            chunk, size = [first], len(first.text)
            for row in itertools.islice(rows, _CHUNK_ROWS):
                chunk.append(row)
                size += len(row.text)
                if size > _CHUNK_CHARACTERS:
                    break
            texts = np.array(utf8(row.text for row in chunk), object)
            yield (
                texts,
                [label_ids[row.label] for row in chunk],
                [text_key(row.text) for row in chunk],
            )

    def split(texts: tf.Tensor, *others: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tokens = tokenizer.split(texts, config.tokens)
        distinct, indices = tf.unique(tokens[:, : config.max_length].values)
        return distinct, indices, tokens.row_lengths(), *others

    signature = tuple(tf.TensorSpec([None], dtype) for dtype in (tf.string, tf.int32, tf.int64))
    return cache.piped(chunks(), signature, split)


def _read(folder: Path) -> TokenStore:
    index = json.loads((folder / "index.json").read_bytes())
    return TokenStore(
        words=index["words"],
        tokens=cache.mapped(folder / "tokens", "<i4", index["tokens"]),
        offsets=cache.mapped(folder / "offsets", "<i8", index["rows"] + 1),
        labels=cache.mapped(folder / "labels", "<i4", index["rows"]),
        keys=cache.mapped(folder / "keys", "<i8", index["rows"]),
        cut=index["cut"],
    )
