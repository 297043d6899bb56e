"""Opening a file's bytes, compressed or not."""

import contextlib
import io
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from tfgcnn.base.errors import UserError
from tfgcnn.data.input.compression import ZIP, codec_of, decompressed

# The first bytes of the binary formats.
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
PARQUET = b"PAR1\x15"
ARROW_FILE, ARROW_STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"

_START_BYTES = 512
_BINARY = {
    ZIP: "zip or Excel",
    OLD_EXCEL: "Excel",
    PARQUET: "Parquet",
    ARROW_FILE: "Arrow",
    ARROW_STREAM: "Arrow",
}
_NOT_TEXT = {
    **{re.escape(magic): kind for magic, kind in _BINARY.items()},
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
    rb"%PDF-": "PDF",
    rb"(?s:.{257})ustar[\0 ]": "tar",
    rb"(?s:.*)\0{8}": "binary",
}


def open_bytes(path: str) -> io.BufferedReader:
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file.", "Check the path.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder.", "Give the path of a file.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def is_pipe(path: str) -> bool:
    try:
        return stat.S_IFMT(Path(path).stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR)
    except OSError:  # Opening it explains this.
        return False


@contextlib.contextmanager
def open_unpacked(path: str) -> Iterator[io.BufferedReader]:
    """For a file that will be read more than once. Its bytes say how it is compressed."""
    with _open_file(path) as file:
        yield decompressed(file, path, os.fstat(file.fileno()).st_size)


@contextlib.contextmanager
def open_seekable(path: str) -> Iterator[io.BufferedReader]:
    """For a binary format. A compressed file is unpacked into a temporary one."""
    with open_unpacked(path) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield cast(io.BufferedReader, copy)


def first_bytes(path: str) -> bytes:
    with open_unpacked(path) as file:
        return file.read(_START_BYTES)


def _open_file(path: str) -> io.BufferedReader:
    if is_pipe(path):
        raise UserError(f"{path} is a pipe or device, but is read twice.", "Save it to a file.")
    return open_bytes(path)


def unpacked(file: io.BufferedReader, name: str, size: int | None) -> io.BufferedReader:
    """`size` is that of the file, or None for a pipe, which may go on for ever."""
    stream = decompressed(file, name, size)
    if size is None:
        start = stream.peek(_START_BYTES)
        for magic, kind in _BINARY.items():
            if start.startswith(magic):
                raise UserError(
                    f"{name} is {kind}, which a pipe cannot carry.", "Give a file's path."
                )
    return stream


def check_is_text(file: io.BufferedReader, name: str) -> None:
    start = file.peek(_START_BYTES)[:_START_BYTES]
    if codec_of(start):
        raise UserError(f"{name} is compressed twice.", "Unpack it first.")
    for magic, kind in _NOT_TEXT.items():
        if re.match(magic, start):
            raise UserError(
                f"{name} is not text: its format is {kind}.",
                "Unpack it, or save it as CSV or text.",
            )
