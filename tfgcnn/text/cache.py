"""Where tokenized data is kept: in the user's cache, or in a folder that leaves nothing behind."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tfgcnn import files
from tfgcnn.errors import UserError
from tfgcnn.notes import logger
from tfgcnn.text import tokenizer

Store = TypeVar("Store")


def cache_folder() -> Path:
    parent = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("TFGCNN_CACHE") or parent / "tfgcnn").expanduser()


def cached(key: str, build: Callable[[Path], None], read: Callable[[Path], Store]) -> Store:
    """Opens the entry for `key`, building it first if it is missing or damaged."""
    key = f"{tokenizer.VERSION} {tf.__version__} {key}"
    try:
        folder = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    except RuntimeError:  # A container's user may have no home folder.
        return temporary(build, read)

    def opened() -> Store | None:
        try:
            return read(folder)
        except (OSError, ValueError, KeyError):
            return None

    if store := opened():
        return store
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with files.staged(folder) as partial:
            partial.mkdir()
            build(partial)
    except files.WriteError as error:
        # Losing a race with another process is no fault: its store is the same as ours.
        if not opened():
            logger.warning(f"{error} TFGCNN_CACHE moves this cache. Going on without it.")
    return opened() or temporary(build, read)


def temporary(build: Callable[[Path], None], read: Callable[[Path], Store]) -> Store:
    """The store's mappings outlive its files."""
    try:
        with tempfile.TemporaryDirectory(prefix="tfgcnn-", ignore_cleanup_errors=True) as folder:
            build(Path(folder))
            return read(Path(folder))
    except OSError as error:
        raise files.WriteError("the temporary folder (TMPDIR)", error) from None


def mapped(path: Path, dtype: str, size: int) -> np.ndarray:
    if not size:  # An empty file cannot be mapped.
        return np.zeros(0, dtype)
    return np.asarray(np.memmap(path, dtype, "r", shape=(size,)))


def piped(chunks: Iterable[Any], signature: Any, split: Callable[..., Any]) -> Iterator[Any]:
    """Streams chunks of text through the graph function `split`, in order, on tf.data."""
    faults = []

    def guarded() -> Iterator[Any]:
        try:
            yield from chunks
        except UserError as error:
            # tf.data would bury the message in an error of its own.
            faults.append(error)

    dataset = tf.data.Dataset.from_generator(guarded, output_signature=signature)
    yield from dataset.map(split, num_parallel_calls=2).as_numpy_iterator()
    if faults:
        raise faults[0]
