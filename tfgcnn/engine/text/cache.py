"""Where tokenized data is kept: in the user's cache, or in a folder that leaves nothing behind."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import logger
from tfgcnn.base.permissions import OWNER_ALONE
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.text import tokenizer

Store = TypeVar("Store")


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


def mapped(path: Path, dtype: DTypeLike, size: int) -> np.ndarray:
    if not size:  # An empty file cannot be mapped.
        return np.zeros(0, dtype)
    return np.asarray(np.memmap(path, dtype, "r", shape=(size,)))
