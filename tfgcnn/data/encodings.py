"""Asking chardet for the encoding of a file or a pipe."""

import functools
import io
import itertools
from collections.abc import Iterable

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_UNMARKED = ("utf-16-le", "utf-16-be")
# Few Latin code pages: with more, a pound sign or a few accents would pass for another's.
# GBK, Shift-JIS and EUC-KR are read as the supersets that Windows writes.
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1254"),
    *("cp1251", "cp866", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
_START_BYTES, _LINE_BYTES, _SAMPLE_LINES = 32, 4096, 20
# chardet would believe a <meta charset> or a "# coding:" that is only part of some text.
_NO_MARKUP = bytes.maketrans(b"<#", b"  ")


def file_encoding(file: io.BufferedIOBase) -> str:
    """Judges by a file's start and its first lines that are not ASCII, however late they come."""
    start = file.read(_START_BYTES) + file.readline(_LINE_BYTES)
    lines = iter(functools.partial(file.readline, _LINE_BYTES), b"")
    # Without a line end, an accent in the file's last byte would pass for the start of a character.
    telling = itertools.chain(itertools.filterfalse(bytes.isascii, lines), [b"\n"])
    sample = start + b"".join(itertools.islice(telling, _SAMPLE_LINES))
    # chardet would take a few stray zero bytes for UTF-16, in which they come from the start.
    unmarked = _UNMARKED if start.count(0) * 5 > len(start) else ()
    return _detect(sample.translate(_NO_MARKUP), (*_UNICODE, *unmarked, *_CODE_PAGES))


def pipe_encoding(pipe: io.BufferedReader) -> str:
    """Judges by the byte order mark alone, since the rest may not have arrived."""
    return _detect(pipe.peek(4)[:4], _UNICODE)


def is_code_page(encoding: str) -> bool:
    """Nearly any bytes are valid in one of these, so finding it is a guess."""
    return encoding in _CODE_PAGES


def _detect(sample: bytes, candidates: Iterable[str]) -> str:
    import chardet

    # A byte beyond `max_bytes` tells chardet that the sample may end inside a character.
    found = chardet.detect(
        sample + b"\n",
        max_bytes=max(len(sample), 1),
        compat_names=False,
        include_encodings=candidates,
        no_match_encoding="utf-8",
    )["encoding"]
    return "utf-8" if found in (None, "ascii", "utf-8-sig") else str(found)
