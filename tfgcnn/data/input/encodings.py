"""Asking chardet for a file's encoding, and stopping when it is not sure."""

import codecs
import io
import re

from tfgcnn.base.errors import UserError, arg

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # It starts with UTF-16's mark.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_SAMPLE_BYTES = 1 << 16
_SEARCHED_BYTES = 1 << 22  # Not counting stretches of plain ASCII.
_LONGEST_LINE = 1 << 20
# No character of several bytes holds one of these. Cutting at < and # keeps chardet from
# believing a <meta charset> or a "# coding:" that is only part of some text.
_CELL = re.compile(rb'[^\0-\x1f,;"<#]+')
_CONTROL = re.compile("[\x80-\x9f]")  # What an ISO page makes of a Windows page's punctuation.
# In chardet's confidence, from 0 to 1. On English with a few accents or curly quotes, all the
# Western pages tie, and Windows-1252 is by far the commonest of them.
_USUAL, _HEAD_START = "cp1252", 0.025
_CLEAR_LEAD = 0.01
_WEAK = 0.125  # A word or two of any language can score this much in a wrong encoding.
_SHOWN_READINGS, _SHOWN_CHARACTERS = 5, 50


def file_encoding(file: io.BufferedReader, name: str) -> str:
    """Judges by the cells that are not ASCII, however late they come."""
    start = file.peek(_SAMPLE_BYTES)
    if start.startswith(tuple(_MARKS)):
        return pipe_encoding(file)
    # UTF-16 with no mark and ISO-2022-JP write other letters in bytes that look like ASCII.
    if start[:32].count(0) * 5 > len(start[:32]):
        return _detect([start[:32]], name)
    if b"\x1b$B" in start and start.isascii():
        return _detect([start], name)
    cells = _cells_beyond_ascii(file)
    # chardet rules out UTF-8 at one bad byte, which would garble the rest of a damaged file.
    if sum(map(_is_utf8, cells)) * 2 >= len(cells):
        return "utf-8"
    return _detect([*cells, b""], name)


def pipe_encoding(pipe: io.BufferedReader) -> str:
    """Judges by the byte order mark alone, since the rest may not have arrived."""
    start = pipe.peek(4)
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), "utf-8")


def is_code_page(encoding: str) -> bool:
    """Nearly any bytes are valid in one of these, so finding it is a guess."""
    return bool(encoding) and not encoding.startswith("utf")


def _cells_beyond_ascii(file: io.BufferedReader) -> list[bytes]:
    """The first such cells, each once. Whole rows would hide labels behind the texts' language."""
    cells: dict[bytes, None] = {}
    size = searched = 0
    while (
        size < _SAMPLE_BYTES and searched < _SEARCHED_BYTES and (block := file.read(_SAMPLE_BYTES))
    ):
        block += file.readline(_LONGEST_LINE)
        if block.isascii():
            continue
        searched += len(block)
        for cell in map(bytes.strip, _CELL.findall(block)):
            if not cell.isascii() and cell not in cells:
                cells[cell] = None
                size += len(cell)
    return list(cells)


def _is_utf8(cell: bytes) -> bool:
    return cell.decode(errors="ignore").encode() == cell


def _detect(cells: list[bytes], name: str) -> str:
    """With no candidate it is UTF-8, so that reading names the first bad line."""
    sample = b",".join(cells)
    confidences = _confidences(sample)
    readings: dict[str, str] = {}  # Each text, with the likeliest encoding that gives it.
    for encoding in sorted(confidences, key=confidences.__getitem__, reverse=True):
        if not _CONTROL.search(text := sample.decode(encoding, "replace")):
            readings.setdefault(text, encoding)
    best, *rivals = readings.values() or ["utf-8"]
    if rivals:
        is_close = confidences[best] - confidences[rivals[0]] < _CLEAR_LEAD
        is_weak = best != _USUAL and confidences[best] < _WEAK
        if is_close or is_weak:
            raise _unsure(name, cells, [best, *rivals][:_SHOWN_READINGS])
    return "utf-8" if best == "ascii" else best


def _confidences(sample: bytes) -> dict[str, float]:
    """The old Mac and DOS pages must pass chardet's threshold: they can win on one apostrophe."""
    import chardet
    from chardet.registry import REGISTRY

    in_use = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    confidences = {}
    for found in chardet.detect_all(sample, ignore_threshold=True, compat_names=False):
        name, confidence = found["encoding"], found["confidence"]
        if name and (REGISTRY[name].era & in_use or confidence > chardet.MINIMUM_THRESHOLD):
            confidences[name] = confidence + _HEAD_START if name == _USUAL else confidence
    return confidences


def _unsure(name: str, cells: list[bytes], encodings: list[str]) -> UserError:
    """Shows the cell that tells the most encodings apart, from just before they differ."""
    readings = ([cell.decode(encoding, "replace") for encoding in encodings] for cell in cells)
    texts = max(readings, key=lambda texts: len(set(texts)))
    differing = (n for n, letters in enumerate(zip(*texts, strict=False)) if len(set(letters)) > 1)
    start = max(next(differing, 0) - _SHOWN_CHARACTERS // 2, 0)
    choices = "".join(
        f"\n  {arg('encoding')}={encoding:<14} {text[start : start + _SHOWN_CHARACTERS]!r}"
        for encoding, text in zip(encodings, texts, strict=True)
    )
    return UserError(
        f"{name}: its encoding is not clear.",
        f"Add the flag beside the text that looks right, or save the file as UTF-8.{choices}",
    )
