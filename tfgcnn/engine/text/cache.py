"""Where tokenized data is kept: in the user's cache, or in a folder that leaves nothing behind."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import logger
from tfgcnn.base.permissions import OWNER_ALONE
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.text import tokenizer

Store = TypeVar("Store")

_CHUNKS_BEFORE_TRACING = 24  # Building the pipeline costs as much as it saves on about so many.


def cached(
    key: str,
    build: Callable[[Path], object],
    read: Callable[[Path], Store],
    group: WorkerGroup = ALONE,
) -> Store:
    """Opens the entry for `key`, building it first if it is missing or damaged.

    Every worker of the group calls `build`, on one folder.
    """
    key = f"{tokenizer.VERSION} {tf.__version__} {key}"
    try:
        folder = files.cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    except RuntimeError:
        return temporary(build, read)

    def opened() -> list[Store]:
        try:
            return [read(files.looked_up(folder))]
        except (OSError, ValueError, KeyError):
            return []

    found = opened()
    if not all(group.gather(bool(found))):
        built: list[object] = []
        try:
            _build_whole(folder, lambda partial: built.append(build(partial)), group)
        except files.WriteError as error:
            # Losing a race with another process is no fault: its store is the same as ours.
            if group is not ALONE and not (built and opened()):
                raise
            if not opened():
                logger.warning(f"{error} TFGCNN_CACHE moves this cache. Continuing without it.")
        group.barrier()
        found = opened()
    if not found and group is not ALONE:
        raise UserError(f"Cannot read {folder}, which the chief wrote.", "Start the workers again.")
    return found[0] if found else temporary(build, read)


def _build_whole(folder: Path, build: Callable[[Path], None], group: WorkerGroup) -> None:
    if not group.is_chief:
        try:
            build(files.looked_up(folder.with_name(group.gather("")[0])))
        except OSError as error:
            raise files.WriteError(folder, error) from None
        return
    shutil.rmtree(folder, ignore_errors=True)
    files.remove_abandoned(folder.parent)
    with files.staged(folder) as partial:
        partial.mkdir(0o700)
        group.gather(partial.name)
        build(partial)
        OWNER_ALONE.restrict_all(partial)


def temporary(build: Callable[[Path], object], read: Callable[[Path], Store]) -> Store:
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
    """Streams chunks of text through `split`, in order. A long stream goes on through tf.data."""
    chunks, faults = iter(chunks), []
    for number, chunk in enumerate(chunks):
        tensors = tf.constant(chunk) if isinstance(chunk, bytes) else _tensors(chunk, signature)
        yield tf.nest.map_structure(lambda tensor: tensor.numpy(), split(tensors))
        if number == _CHUNKS_BEFORE_TRACING:
            break
    else:
        return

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


def _tensors(chunk: dict[str, Any], specs: dict[str, tf.TensorSpec]) -> dict[str, tf.Tensor]:
    return {name: tf.constant(chunk[name], spec.dtype) for name, spec in specs.items()}
