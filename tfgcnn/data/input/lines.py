"""Reading a file or a pipe as text, naming a bad byte's line."""

import codecs
import contextlib
import functools
import io
import itertools
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.formats.table import first_few
from tfgcnn.data.input import limits
from tfgcnn.data.input.encodings import file_encoding
from tfgcnn.data.input.opening import check_is_text, open_unpacked

_BLOCK = 1 << 16
_MOST_STRAY_CRS = 10
_BOM = "\ufeff"
# A strict decoder would fail a whole block ahead of the line being read, so bad bytes are marked
# instead. The mark is a lone surrogate, which no text in a file holds.
_BAD, MARK_BAD = "\udfff", "tfgcnn.mark_bad"
codecs.register_error(MARK_BAD, lambda error: (_BAD, error.end))


class TextInput:
    """A file or a pipe, whose start can be looked at before it is read.

    Attributes:
        is_file: it can be read many times. A pipe can be read once.
        before_waiting: is called before each wait for more of a pipe, and at a bad byte.
    """

    def __init__(
        self, name: str, encoding: str | None, pipe: io.BufferedIOBase | None = None
    ) -> None:
        self.name, self.is_file, self._encoding = name, pipe is None, encoding
        self.before_waiting: Callable[[], None] = lambda: None
        self._pipe = None if pipe is None else _Pipe(pipe, lambda: self.before_waiting())
        self._arriving = self._read_lines()

    @functools.cached_property
    def encoding(self) -> str:
        """The one that was given, or else the one that a file's bytes point to."""
        if not self.is_file:
            return self._encoding or "utf-8"
        with open_unpacked(self.name) as file:
            check_is_text(file, self.name)
            return self._encoding or file_encoding(file, self.name)

    @functools.cached_property
    def head(self) -> list[str]:
        """The first lines. Of a pipe, only as many as its first text need not wait for."""
        if self.is_file:
            return first_few(self.lines(), len)
        head = list(itertools.islice(self._arriving, 1))
        if head and head[0].lower().startswith("sep="):
            head += itertools.islice(self._arriving, 1)
        return head

    @property
    def is_all_in_head(self) -> bool:
        small = sum(map(len, self.head)) <= limits.SAMPLE_CHARACTERS
        return self.is_file and small and len(self.head) < limits.SAMPLE_ROWS

    def lines(self) -> Iterator[str]:
        """Each with its end, which is LF, CR or both."""
        return self._read_lines() if self.is_file else itertools.chain(self.head, self._arriving)

    def whole_lines(self) -> Iterator[str]:
        """Like `lines`, but a few CRs before an LF are inside its line, as `wc -l` counts."""
        held: list[str] = []
        ends_in_cr = ends_in_lf = False
        for line in self.lines():
            if line.endswith("\n"):
                yield "".join(held) + line
                held, ends_in_cr, ends_in_lf = [], False, True
                continue
            held.append(line)
            if ends_in_cr := ends_in_cr or len(held) > _MOST_STRAY_CRS:
                yield from held
                held = []
        yield from ["".join(held)] if held and ends_in_lf else held

    def whole(self, most: int, advice: str) -> str:
        """All of the text, unless it has over `most` characters."""
        content = io.StringIO(newline="")
        for block in self.blocks():
            if content.write(block) and content.tell() > most:
                raise UserError(f"{self.name} has over {most:,} characters.", advice)
        return content.getvalue()

    def blocks(self) -> Iterator[str]:
        """The text in pieces that are never empty. A file's lines may have any length."""
        return self._read_blocks() if self.is_file else self.lines()

    def _read_lines(self) -> Iterator[str]:
        most = limits.LINE_CHARACTERS
        with self._opened() as text:
            for number, line in enumerate(iter(functools.partial(text.readline, most + 1), ""), 1):
                if _BAD in line:
                    self.before_waiting()  # The lines before it are still answered.
                    raise self._bad_byte(number)
                if len(line) > most:
                    raise UserError(
                        f"{self.name}, line {number}: it has over {most:,} characters.",
                        "Put each text on a line of its own.",
                    )
                # Files that were joined end to end have a mark at the start of each.
                if line := line.lstrip(_BOM):
                    yield line

    def _read_blocks(self) -> Iterator[str]:
        number = 1
        with self._opened() as text:
            block = text.read(_BLOCK).removeprefix(_BOM)
            while block:
                number += block.partition(_BAD)[0].count("\n")
                if _BAD in block:
                    raise self._bad_byte(number)
                yield block
                block = text.read(_BLOCK)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[io.TextIOWrapper]:
        with self._pipe or open_unpacked(self.name) as stream:
            try:
                yield io.TextIOWrapper(cast(BinaryIO, stream), self.encoding, MARK_BAD, newline="")
            except UnicodeError:  # As from --encoding=utf-16 with no byte order mark.
                raise self._bad_byte(1) from None

    def _bad_byte(self, line: int) -> UserError:
        return UserError(
            f"{self.name}, line {line}: not valid {self.encoding}.",
            f"Pass its encoding with {arg('encoding')}, or save it as UTF-8.",
        )


class _Pipe(io.BufferedIOBase):
    """Calls `before_waiting` when all that has arrived has been read. It leaves `stream` open."""

    def __init__(self, stream: io.BufferedIOBase, before_waiting: Callable[[], None]) -> None:
        self._stream, self._before_waiting = stream, before_waiting
        self._arrived = io.BytesIO()

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        if data := self._arrived.read(size):
            return data
        self._before_waiting()
        # More than TextIOWrapper asks for, so that a fast pipe is answered in large batches.
        self._arrived = io.BytesIO(self._stream.read1(_BLOCK))
        return self._arrived.read(size)
