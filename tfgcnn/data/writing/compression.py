"""Writing a compressed file part by part.

A gzip, bzip2 or xz file may be any number of streams end to end, so workers can pack its parts
side by side. Zstandard is fast enough to pack as it is written, and some of its readers stop
after one frame.
"""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

_ZSTANDARD = "Zstandard"
_CODECS = {".gz": "gzip", ".bz2": "bzip2", ".xz": "xz", ".zst": _ZSTANDARD, ".zstd": _ZSTANDARD}
_PACKERS: dict[str | None, Callable[[bytes], bytes]] = {
    "gzip": functools.partial(gzip.compress, compresslevel=6, mtime=0),
    "bzip2": bz2.compress,
    "xz": functools.partial(lzma.compress, preset=2),  # Its dictionary already holds a whole part.
}


def codec_for(name: str) -> str | None:
    """The one that the suffix asks for, named as `codec_of` names it."""
    return _CODECS.get(Path(name).suffix.lower())


def packed(part: bytes, codec: str | None) -> bytes:
    """What the function from `open_packed` takes."""
    return _PACKERS[codec](part) if part and codec in _PACKERS else part


@contextlib.contextmanager
def open_packed(file: IO[bytes], codec: str | None) -> Iterator[Callable[[bytes], object]]:
    """Yields a function that writes the next `packed` part. The file stays open."""
    counting = _Counting(file)
    if codec == _ZSTANDARD:
        import pyarrow

        with pyarrow.CompressedOutputStream(counting, "zstd") as stream:
            yield stream.write
        return
    yield counting.write
    if codec and not counting.size:
        file.write(_PACKERS[codec](b""))


class _Counting(io.RawIOBase):
    """Closing it, as pyarrow does, leaves the file open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.size = file, 0

    def writable(self) -> bool:
        return True

    def write(self, part: Any) -> int:
        self.size += len(part)
        return self._file.write(part)
