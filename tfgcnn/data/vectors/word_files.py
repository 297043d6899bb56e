"""Files of word vectors: word2vec's text and binary forms, GloVe's and fastText's .vec."""

import io
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, logger, progress
from tfgcnn.data.input.opening import open_unpacked
from tfgcnn.data.vectors.source import Entry

_HEADER = re.compile(rb"(\d{1,10})[ \t]+(\d{1,5})\s*")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
_BOM = b"\xef\xbb\xbf"
_LONGEST_LINE = 1 << 20


class WordFile:
    """It is streamed, and only the wanted rows' numbers are parsed."""

    def __init__(self, path: str) -> None:
        self.name = path
        with open_unpacked(path) as file:
            first = file.readline(_LONGEST_LINE).removeprefix(_BOM)
            after = file.read(1 << 16)
        if first.startswith(_FASTTEXT_MODEL):
            raise UserError(f"{path} is a whole fastText model.", "Give its .vec file instead.")
        header = _HEADER.fullmatch(first)
        self._promised = int(header[1]) if header else None
        self.channels = int(header[2]) if header else _trailing_numbers(first)
        if not self.channels:
            raise UserError(f"{path}, row 1: this is not a word and its numbers.", _usual_kinds())
        self._binary = bool(header) and _is_packed(after, self.channels)

    def entries(self) -> Iterator[Entry]:
        unreadable = []
        for row, word, _ in progress(self._rows(), "Reading vectors", "word", self._promised):
            try:
                yield Entry(row, word.decode(), starts_word=True, ends_word=True)
            except UnicodeDecodeError:  # word2vec cuts long words in the middle of a character.
                unreadable.append(row)
        if unreadable:
            logger.warning(
                f"{self.name}: left out {counted(len(unreadable), 'word')} not written in UTF-8, "
                f"the first in row {unreadable[0]}."
            )

    def read(self, rows: np.ndarray) -> np.ndarray:
        vectors = np.zeros((len(rows), self.channels), np.float32)
        places = {row: place for place, row in enumerate(rows.tolist())}
        for row, _, data in self._rows():
            if row in places:
                vectors[places.pop(row)] = self._numbers(row, data)
                if not places:
                    break
        return vectors

    def tokenizer_cuts(self, words: Sequence[str]) -> None:
        return None

    def _numbers(self, row: int, data: bytes) -> np.ndarray:
        try:
            vector = np.frombuffer(data, "<f4") if self._binary else np.array(data.split(), float)
            if (np.abs(vector) <= np.finfo(np.float32).max).all():
                return vector
        except ValueError:
            pass
        raise UserError(
            f"{self.name}, row {row}: a value is not a finite number.", "Mend that row."
        )

    def _rows(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Yields each row's number in the file, its word and its vector's bytes."""
        count = 0
        with open_unpacked(self.name) as file:
            if file.peek(3).startswith(_BOM):
                file.read(3)
            if self._promised is not None:
                file.readline()
            for row in self._packed(file) if self._binary else self._lines(file):
                count += 1
                yield row
        if count < (self._promised or 0):
            raise UserError(
                f"{self.name} has {counted(count, 'vector')}, but row 1 says {self._promised:,}.",
                "Copy it again, or correct that number if it was cut short on purpose.",
            )

    def _lines(self, file: io.BufferedReader) -> Iterator[tuple[int, bytes, bytes]]:
        for row, line in enumerate(file, 1 if self._promised is None else 2):
            if not (fields := line.split()):
                continue
            # Some words hold spaces, as in ". . ." and "windows 10".
            word = fields[: -self.channels]
            if len(fields) < self.channels + (not line[:1].isspace()) or (
                len(word) > 1
                and all(map(_is_number, word[1:]))
                and not (word[-1].isdigit() and b"." in fields[-1])
            ):
                raise UserError(
                    f"{self.name}, row {row}: {counted(len(fields) - 1, 'number')} after the "
                    f"word, but the vectors have {self.channels}.",
                    "Mend or delete that row.",
                )
            yield row, b" ".join(word), b" ".join(fields[-self.channels :])

    def _packed(self, file: io.BufferedReader) -> Iterator[tuple[int, bytes, bytes]]:
        size, buffer, start = 4 * self.channels, b"", 0
        for row in range(2, (self._promised or 0) + 2):
            if len(buffer) - start < size + (1 << 12):
                buffer, start = buffer[start:] + file.read(_LONGEST_LINE), 0
            space = buffer.find(b" ", start)
            if space < 0 or space + 1 + size > len(buffer):
                return
            if b"\n" in (word := buffer[start:space].lstrip(b"\r\n")):
                raise UserError(
                    f"{self.name}, row {row - 1}: the vector does not end with its row.",
                    "If the word holds a space, save the vectors as text instead.",
                )
            yield row, word, buffer[space + 1 : space + 1 + size]
            start = space + 1 + size


def _is_packed(start: bytes, channels: int) -> bool:
    """Whether the first word is followed by raw floats, which soon hold a byte no number does."""
    line = start.lstrip().partition(b"\n")[0]
    if _trailing_numbers(line) >= min(channels, 2):
        return False
    return re.search(rb"[^\s -~]", start.partition(b" ")[2][: 4 * channels]) is not None


def _trailing_numbers(line: bytes) -> int:
    """How many numbers end the line, after a word."""
    fields = line.split()[:0:-1]
    return next((n for n, field in enumerate(fields) if not _is_number(field)), len(fields))


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _usual_kinds() -> str:
    return f"Give {arg('embeddings')} a word2vec, GloVe or fastText .vec file."
