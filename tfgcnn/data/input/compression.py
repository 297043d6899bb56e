"""Reading what a compressed file or a zip archive holds, within the limit on its size."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import listed
from tfgcnn.data.input import limits
from tfgcnn.data.input.file_names import is_data

ZIP = b"PK\x03\x04"
_BUFFER = 1 << 16
_DAMAGE = (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".ods")
_DOCUMENTS = (".pdf", ".docx", ".html", ".png", ".jpg")
# zipfile unpacks bzip2 with no bound on memory.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)


def _open_zstandard(file: io.BufferedReader) -> io.BufferedReader:
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))


# Each format's first bytes, and what opens it.
_CODECS: dict[str, tuple[bytes, Callable[[io.BufferedReader], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d(1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
    "Zstandard": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _open_zstandard),
}


def codec_of(start: bytes) -> str | None:
    return next((kind for kind, (magic, _) in _CODECS.items() if re.match(magic, start)), None)


def decompressed(file: io.BufferedReader, name: str, size: int | None) -> io.BufferedReader:
    """Returns `file` itself if it is not compressed. A pipe has no `size`, and so no limit."""
    start = file.peek(16)
    if kind := codec_of(start):
        _, open_stream = _CODECS[kind]
        return io.BufferedReader(_Unpacked(open_stream(file), kind, name, size), _BUFFER)
    if start.startswith(ZIP) and size is not None and not name.lower().endswith(_WORKBOOKS):
        try:
            archive = zipfile.ZipFile(file)
            if member := only_member(archive, name):
                check_unpacked_size(name, size, member.file_size)
                stream = _open_member(archive, member, name)
                return io.BufferedReader(_Unpacked(stream, "zip", name, size), _BUFFER)
        except (*_DAMAGE, NotImplementedError) as error:
            raise _damaged(name, "zip", error) from None
        file.seek(0)
    return file


def only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo | None:
    """The archive's one file of data. None for a workbook, which is a zip file too."""
    names = archive.namelist()
    if {"mimetype", "content.xml"} <= set(names) or any(x.startswith("xl/") for x in names):
        return None
    members = [
        member
        for member in archive.infolist()
        if is_data(PurePosixPath(member.filename))
        and not member.filename.lower().endswith(("/", *_DOCUMENTS))
    ]
    if not members:
        raise UserError(f"{name} holds no file of data.", "Check the path.")
    if len(members) > 1:
        shown = listed([repr(member.filename) for member in members], 5)
        raise UserError(
            f"{name} holds several files ({shown}).",
            "Unpack it, and give one of them or the folder.",
        )
    return members[0]


def check_unpacked_size(name: str, packed: int, size: int) -> None:
    if size > most_unpacked(packed):
        raise too_large(name)


def most_unpacked(packed: int) -> int:
    return max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * packed)


def too_large(name: str) -> UserError:
    return UserError(
        f"{name} unpacks to over {limits.UNPACKED_BYTES >> 20} MB and over "
        f"{limits.UNPACKED_RATIO} times its size, which real text does not.",
        "If it is sound, save it as an uncompressed text file.",
    )


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Any:
    if member.flag_bits & 1:
        raise UserError(f"{name} needs a password.", "Unpack it first.")
    if member.compress_type not in _ZIP_METHODS:
        raise UserError(f"{name} is compressed by an unusual method.", "Unpack it first.")
    return archive.open(member)


def _damaged(name: str, kind: str, error: Exception) -> UserError:
    return UserError(
        f"{name} is a cut-off or damaged {kind} file ({error!s:.100}).",
        "Copy or compress it again.",
    )


class _Unpacked(io.RawIOBase):
    """A decompressing stream, with a limit on the unpacked size and a message for damage."""

    def __init__(self, stream: io.BufferedIOBase, kind: str, name: str, size: int | None) -> None:
        self._stream, self._kind, self._name, self._size = stream, kind, name, size
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._stream.readinto1(buffer)
        except _DAMAGE as error:
            raise _damaged(self._name, self._kind, error) from None
        self._count += count
        if self._size is not None:
            check_unpacked_size(self._name, self._size, self._count)
        return count
