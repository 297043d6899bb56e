"""Opening a file's bytes, gzipped or not."""

import contextlib
import gzip
import io
import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data import limits


def open_bytes(path: str) -> io.BufferedReader:
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder. Give the path of a file.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def is_pipe(path: str) -> bool:
    try:
        return stat.S_IFMT(Path(path).stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR)
    except OSError:  # Opening it explains this.
        return False


@contextlib.contextmanager
def open_unpacked(path: str) -> Iterator[io.BufferedReader]:
    """For a file that will be read more than once. Its bytes say if it is gzipped, not its name."""
    if is_pipe(path):
        raise UserError(f"{path} is a pipe or device, but is read twice. Save it to a file.")
    with open_bytes(path) as file:
        yield unpacked(file, path, os.fstat(file.fileno()).st_size)


def unpacked(file: io.BufferedReader, name: str, size: int | None) -> io.BufferedReader:
    """`size` is that of the file, or None for a pipe, which may go on for ever."""
    zipped = file.peek(2).startswith(b"\x1f\x8b")
    return io.BufferedReader(_Gunzipped(file, name, size), 1 << 16) if zipped else file


def check_unpacked_size(name: str, packed: int, size: int) -> None:
    if size > max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * packed):
        raise UserError(
            f"{name} unpacks to over {limits.UNPACKED_BYTES >> 20} MB and over "
            f"{limits.UNPACKED_RATIO} times its size, which real text does not. "
            "If it is sound, save it as an uncompressed text file."
        )


class _Gunzipped(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, name: str, size: int | None) -> None:
        self._zipped, self._name, self._size = gzip.GzipFile(fileobj=file), name, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._zipped.readinto1(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UserError(
                f"{self._name} is a cut-off or damaged gzip file ({error}). "
                "Copy or compress it again."
            ) from None
        if self._size is not None:
            check_unpacked_size(self._name, self._size, self._zipped.tell())
        return count
