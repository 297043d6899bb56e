"""Checking that an .onnx file is one of ours, and whole, and finding the native core's arrays.

The file is a protocol buffer. Its few top-level fields are read here by their numbers, which
needs no other package and skips over the weights.
"""

import json
import math
import os
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import UserError, arg
from .core import CoreModel, chosen_kernels
from .metadata import Metadata
from .roles import RoleTable

PRODUCER = "tfgcnn"
METADATA_KEY, ROLES_KEY, _CHECKSUM_KEY = "tfgcnn", "tfgcnn_roles", "tfgcnn_crc32"
CORE_KEY = (
    "tfgcnn_core"  # Only in a file of format 2 or later, if the native core covers its model.
)
WORDS_KEY = "tfgcnn_words"  # Says where the hashes of the vocabulary lie, for `drift`.
# A text is cut here even if it has not reached max_length tokens.
MOST_TEXT_BYTES = 1 << 20

_PRODUCER_FIELD, _GRAPH_FIELD, _METADATA_FIELD = 2, 7, 14  # Of a ModelProto.
_CONSTANT_FIELD = 5  # Of a GraphProto.
_NAME_FIELD, _CONTENT_FIELD = 8, 9  # Of a TensorProto.
_TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("float32", "int8", "uint8", "uint16", "int32", "int64")
}
_BLOCK = 1 << 20

# Takes a size and an offset, as `os.pread` does.
Read = Callable[[int, int], bytes]


def checksum_entry(crc32: int) -> bytes:
    """A metadata entry that ends the file, and covers all the bytes before it."""
    entry = _field(1, _CHECKSUM_KEY.encode()) + _field(2, b"%08x" % crc32)
    return _field(_METADATA_FIELD, entry)


class OnnxFile:
    """It can be pickled, with the bytes inside, even after the file is deleted or replaced.

    The native core works on those bytes, so for that they are read once and held. onnxruntime has
    its own copy, so for that the file is only kept open.

    Attributes:
        entries: the values of the file's metadata, by key.
    """

    def __init__(self, path: str | os.PathLike[str], content: bytes | None = None) -> None:
        self.path = Path(path)
        self._content = content
        try:
            self._size = self._open() if content is None else len(content)
            self.entries = self._entries()
            if self._content is None and CORE_KEY in self.entries and chosen_kernels():
                self._content = self._read(self._size, 0)
                self._close()
                # The file may have changed in the meantime.
                self._size = len(self._content)
                self.entries = self._entries()
            # The version comes first: a later format may have another kind of checksum.
            self.metadata = Metadata.from_json(self.entries[METADATA_KEY], self.path)
            self.checksum = self._verified()
        except OSError as error:
            raise UserError(
                f"Cannot read {self.path}: {error.strerror}.",
                f"Give a file that tfgcnn's export wrote with {arg('format')}=onnx.",
            ) from None
        except (KeyError, ValueError):
            raise self.damaged() from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self.path), self.content())

    def damaged(self) -> UserError:
        return UserError(
            f"Cannot read {self.path}: it is damaged or incomplete.",
            "Copy it again, or export it again from its run.",
        )

    def roles(self) -> RoleTable:
        return RoleTable.from_json(self.entries[ROLES_KEY])

    def core_model(self) -> CoreModel:
        """Its arrays are parts of the graph's constants, and are not copied."""
        described, constants = json.loads(self.entries[CORE_KEY]), self._constants()
        arrays = {}
        for name, place in described["arrays"].items():
            content, kind = constants.get(place["tensor"], b""), _TYPES[place["type"]]
            values = np.frombuffer(content, kind, math.prod(place["shape"]), place["start"])
            arrays[name] = values.reshape(place["shape"])
        return CoreModel(described["settings"], arrays)

    def word_hashes(self) -> np.ndarray:
        tensor, start, count = json.loads(self.entries[WORDS_KEY])
        return np.frombuffer(self._constants()[tensor], _TYPES["int64"], count, start)

    def is_at_path(self) -> bool:
        """Whether the path still leads to the file that was checked."""
        try:
            return self._content is None and os.path.samestat(
                self.path.stat(), os.fstat(self._descriptor)
            )
        except OSError:
            return False

    def content(self) -> bytes:
        if self._content is not None:
            return self._content
        content = self._read(self._size, 0)
        if zlib.crc32(memoryview(content)[: -len(checksum_entry(0))]) != self.checksum:
            raise UserError(f"{self.path} was overwritten after it was loaded.", "Load it again.")
        return content

    def _open(self) -> int:
        if sys.platform == "win32":  # There an open file cannot be replaced.
            self._content = self.path.read_bytes()
            return len(self._content)
        self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        self._close = weakref.finalize(self, os.close, self._descriptor)
        self._read(1, 0)  # Fails for a folder or a pipe.
        return os.fstat(self._descriptor).st_size

    def _read(self, size: int, offset: int) -> bytes:
        if self._content is not None:
            return self._content[offset : offset + size]
        return os.pread(self._descriptor, size, offset)

    def _entries(self) -> dict[str, bytes]:
        entries, ours = {}, False
        try:
            for number, start, size in _fields(self._read, 0, self._size):
                if number == _PRODUCER_FIELD:
                    ours = size == len(PRODUCER) and self._read(size, start) == PRODUCER.encode()
                elif number == _METADATA_FIELD:
                    parts = _fields(self._read, start, start + size)
                    entry = {part: self._read(length, at) for part, at, length in parts}
                    entries[entry.get(1, b"").decode()] = entry.get(2, b"")
        except ValueError:
            if ours or METADATA_KEY in entries:
                raise
        if not (ours or METADATA_KEY in entries or self._size == 0):
            raise UserError(
                f"{self.path} is not a model that tfgcnn exported.",
                f"Give a file that export wrote with {arg('format')}=onnx.",
            )
        return entries

    def _constants(self) -> dict[str, memoryview]:
        """The content of each of the graph's constants, by name."""
        content, constants = self.content(), {}

        def fields(start: int, size: int) -> Iterator[tuple[int, int, int]]:
            return _fields(lambda length, at: content[at : at + length], start, start + size)

        graph = next(
            (field[1:] for field in fields(0, self._size) if field[0] == _GRAPH_FIELD), (0, 0)
        )
        for number, start, size in fields(*graph):
            if number == _CONSTANT_FIELD:
                parts = {part: slice(at, at + length) for part, at, length in fields(start, size)}
                name = content[parts[_NAME_FIELD]].decode()
                constants[name] = memoryview(content)[parts.get(_CONTENT_FIELD, slice(0))]
        return constants

    def _verified(self) -> int:
        crc32, end = 0, self._size - len(checksum_entry(0))
        for start in range(0, end, _BLOCK):
            crc32 = zlib.crc32(self._read(min(_BLOCK, end - start), start), crc32)
        if self._read(self._size - end, end) != checksum_entry(crc32):
            raise ValueError("wrong checksum")
        return crc32


def _fields(read: Read, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yields the number, start and size of each length-delimited field of a message."""
    while start < end:
        tag, start = _varint(read, start)
        value, start = _varint(read, start)
        if tag & 7 == 2 and start + value <= end:
            yield tag >> 3, start, value
            start += value
        elif tag & 7 or not tag:
            raise ValueError("not a field")


def _varint(read: Read, start: int) -> tuple[int, int]:
    """Returns the number, and where it ends."""
    value = 0
    for place, byte in enumerate(read(10, start)):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("not a number")


def _field(number: int, content: bytes) -> bytes:
    """For under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content
