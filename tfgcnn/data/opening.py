"""Opening a file's bytes, gzipped or not."""

import contextlib
import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data import limits

_START_BYTES = 512
_NOT_TEXT = {
    rb"PK\x03\x04": "zip",
    rb"PAR1\x15": "Parquet",
    rb"\xd0\xcf\x11\xe0": "old or password-protected Excel",
    rb"\x1f\x8b": "twice gzipped",
    rb"BZh\d1AY": "bzip2",
    rb"\xfd7zXZ": "xz",
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"%PDF-": "PDF",
    rb"(?s:.{257})ustar[\0 ]": "tar",
    rb"(?s:.*)\0{8}": "binary",
}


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
    with _open_file(path) as file:
        yield unpacked(file, path, os.fstat(file.fileno()).st_size)


def first_bytes(path: str) -> bytes:
    with _open_file(path) as file:
        return file.read(_START_BYTES)


def _open_file(path: str) -> io.BufferedReader:
    if is_pipe(path):
        raise UserError(f"{path} is a pipe or device, but is read twice. Save it to a file.")
    return open_bytes(path)


def unpacked(file: io.BufferedReader, name: str, size: int | None) -> io.BufferedReader:
    """`size` is that of the file, or None for a pipe, which may go on for ever."""
    zipped = file.peek(2).startswith(b"\x1f\x8b")
    return io.BufferedReader(_Gunzipped(file, name, size), 1 << 16) if zipped else file


def check_is_text(file: io.BufferedReader, name: str) -> None:
    start = file.peek(_START_BYTES)[:_START_BYTES]
    for magic, kind in _NOT_TEXT.items():
        if re.match(magic, start):
            raise UserError(
                f"{name} is not text: its format is {kind}. Unpack it, or save it as CSV or text."
            )


def check_unpacked_size(name: str, packed: int, size: int) -> None:
    if size > max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * packed):
        raise UserError(
            f"{name} unpacks to over {limits.UNPACKED_BYTES >> 20} MB and over "
            f"{limits.UNPACKED_RATIO} times its size, which real text does not. "
            "If it is sound, save it as an uncompressed text file."
        )


class _Gunzipped(io.RawIOBase):
    """`gzip.open`, with a limit on the unpacked size and a message for damage."""

    def __init__(self, file: io.BufferedReader, name: str, size: int | None) -> None:
        self._zipped, self._name, self._size = gzip.open(file), name, size  # noqa: SIM115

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
