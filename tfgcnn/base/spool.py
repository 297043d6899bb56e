"""Keeping blocks of rows on disk until they can be written, so that memory holds only one."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tfgcnn.base.files import WriteError


class Spool:
    """Add all the blocks, and then iterate over them, as often as needed."""

    def __init__(self, file: IO[bytes], place: Path | str) -> None:
        self._file, self._place, self._count = file, place, 0

    def add(self, block: Any) -> None:
        try:
            pickle.dump(block, self._file)
            self._file.flush()
        except OSError as error:
            raise WriteError(self._place, error) from None
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)


@contextlib.contextmanager
def open_spool(folder: Path | None = None) -> Iterator[Spool]:
    """Its file has no name, and lies in the temporary folder unless another is given."""
    with tempfile.TemporaryFile(dir=folder) if folder else tempfile.TemporaryFile() as file:
        try:
            yield Spool(file, folder or "the temporary folder (TMPDIR)")
        finally:
            with contextlib.suppress(OSError):  # On a full disk, closing repeats the failed write.
                file.close()
