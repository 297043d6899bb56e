"""Bytes to lines of text: opening a file, settling its encoding, and naming a bad byte's line."""

import codecs
import contextlib
import io
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from tfgcnn.errors import UserError
from tfgcnn.notes import logger

_BLOCK = 1 << 16
_MARKS = (  # UTF-32 comes first: its little-endian mark begins with UTF-16's.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
GZIP_MAGIC = b"\x1f\x8b"
_BINARY = {GZIP_MAGIC: "gzip", b"PK\x03\x04": "zip or Excel", b"PAR1\x15": "Parquet"}
# Not str.splitlines, which also breaks at form feeds, U+0085 and U+2028.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")


def open_bytes(path: str) -> io.BufferedReader:
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder. Give the path of a file.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def file_encoding(
    path: str,
    given: str | None,
    opener: Callable[[str], contextlib.AbstractContextManager[io.BufferedReader]] = open_bytes,
) -> str:
    """Returns `given`, or else the encoding that the bytes of a regular file point to."""
    with contextlib.suppress(OSError):  # Opening it, below, explains any.
        if stat.S_IFMT(Path(path).stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise UserError(f"{path} is a pipe or device, but is read twice. Save it to a file.")
    with opener(path) as file:
        head = file.read(_BLOCK)
        for magic, kind in _BINARY.items():
            if head.startswith(magic):
                raise UserError(f"{path} is a {kind} file, not text. Save it as CSV or plain text.")
        if given:
            return given
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return encoding
        if head.count(0) > len(head) // 5:
            raise UserError(
                f"{path} is full of zero bytes, so it is not UTF-8 text. If it is UTF-16, "
                "pass --encoding=utf-16-le or --encoding=utf-16-be."
            )
        file.seek(0)
        if _is_western(file):
            logger.info(f"{path} is not UTF-8; reading it as Windows-1252 (see --encoding).")
            return "cp1252"
    return "utf-8"


def _is_western(file: io.BufferedReader) -> bool:
    """Whether the bytes above 127 are lone accents and dashes among ASCII.

    Nearly any bytes decode as Windows-1252, so damaged UTF-8 and the encodings of other scripts
    must be told apart here. They go on to fail as UTF-8, with a line number.
    """
    invalid = valid = in_runs = 0
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    while block := file.read(_BLOCK):
        text = decoder.decode(block)
        if not text.isascii():
            invalid += len(re.findall("[\udc80-\udcff]", text))
            valid += len(re.findall("[^\0-\x7f\udc80-\udcff]", text))
            in_runs += sum(map(len, re.findall(rb"[\x80-\xff]{3,}", block)))
    return invalid > 0 and valid * 50 <= invalid and in_runs * 4 <= invalid


def text_blocks(stream: io.BufferedIOBase, name: str, encoding: str) -> Iterator[str]:
    """Yields the text that has arrived, without waiting for more. No block is empty."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line, last = 1, None
    while True:
        block = stream.read1(_BLOCK)
        text, fault = _decode(decoder, block)
        if last is None and text:
            text, last = text.removeprefix("\ufeff"), ""
        if text:
            line += text.count("\n") + text.count("\r") - f"{last}{text}".count("\r\n")
            last = text[-1]
            yield text
        if fault:
            raise UserError(
                f"{name}, line {line}: not valid {encoding} ({fault}). "
                "Pass its encoding with --encoding, or save it as UTF-8."
            )
        if not block:
            return


def line_blocks(stream: io.BufferedIOBase, name: str, encoding: str) -> Iterator[list[str]]:
    """Yields the lines that have arrived, with their ends, without waiting for more."""
    pending: list[str] = []
    for text in text_blocks(stream, name, encoding):
        pending.append(text)
        if "\n" in text or "\r" in text:
            text = "".join(pending)
            # A CR at the very end may be the first half of a CRLF.
            whole = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
            lines, pending = _LINE.findall(text, 0, whole), [text[whole:]]
            if lines:
                yield lines
    if text := "".join(pending):
        lines = _LINE.findall(text, 0, whole := text.rfind("\r") + 1)
        yield [*lines, text[whole:]] if text[whole:] else lines


def _decode(decoder: codecs.IncrementalDecoder, block: bytes) -> tuple[str, str | None]:
    """Returns the text up to the first bad byte, and what is wrong there."""
    state = decoder.getstate()
    try:
        return decoder.decode(block, final=not block), None
    except UnicodeError as error:
        fault = getattr(error, "reason", str(error))
    decoder.setstate(state)
    good = []
    for index in range(len(block)):
        try:
            good.append(decoder.decode(block[index : index + 1]))
        except UnicodeError:
            break
    return "".join(good), fault


def file_lines(path: str, encoding: str) -> Iterator[str]:
    with open_bytes(path) as file:
        for lines in line_blocks(file, path, encoding):
            yield from lines
