"""The token store: a source tokenized once into flat arrays, cached on disk and memory-mapped."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfgcnn import files
from tfgcnn.data.survey import Survey, utf8
from tfgcnn.errors import UserError
from tfgcnn.notes import logger
from tfgcnn.text import tokenizer

_LAYOUT = 1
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
        cut: how many texts were longer than the maximum length.
    """

    words: list[str]
    tokens: np.ndarray
    offsets: np.ndarray
    labels: np.ndarray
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


def cache_folder() -> Path:
    parent = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("TFGCNN_CACHE") or parent / "tfgcnn").expanduser()


def cached_store(data: Survey, max_length: int) -> TokenStore:
    """Opens the store for this content, building it first if it is missing or damaged."""
    key = f"{_LAYOUT} {tokenizer.VERSION} {tf.__version__} {max_length} {data.fingerprint}"
    try:
        folder = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    except RuntimeError:  # A container's user may have no home folder.
        return temporary_store(data, max_length)
    if store := _open(folder):
        return store
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with files.staged(folder) as partial:
            _build(partial, data, max_length)
    except files.WriteError as error:
        # Losing a race with another process is no fault: its store is the same as ours.
        if not _open(folder):
            logger.warning(f"{error} TFGCNN_CACHE moves this cache. Going on without it.")
    return _open(folder) or temporary_store(data, max_length)


def temporary_store(data: Survey, max_length: int) -> TokenStore:
    """Builds a store that leaves nothing behind: its mappings outlive its files."""
    try:
        with tempfile.TemporaryDirectory(prefix="tfgcnn-", ignore_cleanup_errors=True) as parent:
            _build(Path(parent, "store"), data, max_length)
            return _read(Path(parent, "store"))
    except OSError as error:
        raise files.WriteError("the temporary folder (TMPDIR)", error) from None


def _build(folder: Path, data: Survey, max_length: int) -> None:
    folder.mkdir()
    words: dict[bytes, int] = {}
    total = cut = 0
    with contextlib.ExitStack() as stack:
        tokens, offsets, labels = (
            stack.enter_context((folder / name).open("wb"))
            for name in ("tokens", "offsets", "labels")
        )
        offsets.write(np.zeros(1, "<i8").tobytes())
        for distinct, indices, lengths, label_ids in _tokenized(data, max_length):
            numbers = np.array([words.setdefault(word, len(words)) for word in distinct], "<i4")
            tokens.write(numbers[indices].tobytes())
            ends = total + np.cumsum(np.minimum(lengths, max_length))
            offsets.write(ends.astype("<i8").tobytes())
            labels.write(label_ids.astype("<i4").tobytes())
            total += len(indices)
            cut += int((lengths > max_length).sum())
        for file in (tokens, offsets, labels):
            file.flush()
            os.fsync(file.fileno())
    index = {"rows": data.size, "tokens": total, "cut": cut, "words": [w.decode() for w in words]}
    (folder / "index.json").write_text(json.dumps(index), encoding="ascii")


def _tokenized(data: Survey, max_length: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields chunks: distinct tokens, each token's index among them, uncut lengths, labels."""
    label_ids = {label: number for number, label in enumerate(data.label_counts)}
    faults = []

    def chunks() -> Iterator[tuple[np.ndarray, list[int]]]:
        rows = data.rows()
        try:
            for first in rows:
                chunk, size = [first], len(first.text)
                for row in itertools.islice(rows, _CHUNK_ROWS):
                    chunk.append(row)
                    size += len(row.text)
                    if size > _CHUNK_CHARACTERS:
                        break
                texts = np.array(utf8(row.text for row in chunk), object)
                yield texts, [label_ids[row.label] for row in chunk]
        except UserError as error:
            # tf.data would bury the message in an error of its own.
            faults.append(error)

    def split(texts: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tokens = tokenizer.tokenize(texts)
        distinct, indices = tf.unique(tokens[:, :max_length].values)
        return distinct, indices, tokens.row_lengths(), labels

    signature = (tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32))
    dataset = tf.data.Dataset.from_generator(chunks, output_signature=signature)
    yield from dataset.map(split, num_parallel_calls=tf.data.AUTOTUNE).as_numpy_iterator()
    if faults:
        raise faults[0]


def _open(folder: Path) -> TokenStore | None:
    try:
        return _read(folder)
    except (OSError, ValueError, KeyError):
        return None


def _read(folder: Path) -> TokenStore:
    index = json.loads((folder / "index.json").read_bytes())

    def mapped(name: str, dtype: str, size: int) -> np.ndarray:
        if not size:  # An empty file cannot be mapped.
            return np.zeros(0, dtype)
        return np.asarray(np.memmap(folder / name, dtype, "r", shape=(size,)))

    return TokenStore(
        words=index["words"],
        tokens=mapped("tokens", "<i4", index["tokens"]),
        offsets=mapped("offsets", "<i8", index["rows"] + 1),
        labels=mapped("labels", "<i4", index["rows"]),
        cut=index["cut"],
    )
