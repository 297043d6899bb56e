"""Bytes to lines of text, from a file or a pipe, naming a bad byte's line."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterator

from tfgcnn.base.errors import UserError
from tfgcnn.data import limits
from tfgcnn.data.opening import open_unpacked
from tfgcnn.data.table import first_few

_BLOCK = 1 << 16
# Not str.splitlines, which also breaks at form feeds, U+0085 and U+2028.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")


class TextInput:
    """Text in a known encoding, whose start can be looked at before it is read.

    Attributes:
        is_file: it can be read many times. A pipe can be read once.
        before_waiting: is called before each wait for more of a pipe.
    """

    def __init__(self, name: str, encoding: str, pipe: io.BufferedIOBase | None = None) -> None:
        self.name, self.encoding, self.is_file = name, encoding, pipe is None
        self.before_waiting: Callable[[], None] = lambda: None
        self._pipe = None if pipe is None else self._arriving(pipe)
        self._head: list[str] | None = None

    @property
    def head(self) -> list[str]:
        """The first lines. Of a pipe, only as many as its first text need not wait for."""
        if self._head is None:
            if self._pipe is None:
                self._head = first_few(self.lines(), len)
            else:
                self._head = list(itertools.islice(self._pipe, 1))
                if self._head and self._head[0].lower().startswith("sep="):
                    self._head += itertools.islice(self._pipe, 1)
        return self._head

    @property
    def is_all_in_head(self) -> bool:
        small = sum(map(len, self.head)) <= limits.SAMPLE_CHARACTERS
        return self.is_file and small and len(self.head) < limits.SAMPLE_ROWS

    def blocks(self) -> Iterator[str]:
        if self._pipe is not None:
            yield from itertools.chain(self.head, self._pipe)
            return
        with open_unpacked(self.name) as file:
            yield from text_blocks(file, self.name, self.encoding)

    def lines(self) -> Iterator[str]:
        """Each with its end."""
        if self._pipe is not None:
            return self.blocks()
        return itertools.chain.from_iterable(line_blocks(self.blocks(), self.name))

    def _arriving(self, pipe: io.BufferedIOBase) -> Iterator[str]:
        for lines in line_blocks(text_blocks(pipe, self.name, self.encoding), self.name):
            yield from lines
            self.before_waiting()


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


def line_blocks(blocks: Iterator[str], name: str) -> Iterator[list[str]]:
    """Yields the lines that have arrived, with their ends, without waiting for more."""
    pending: list[str] = []
    count = size = 0
    for text in blocks:
        pending.append(text)
        if (size := size + len(text)) > limits.LINE_CHARACTERS:
            raise UserError(
                f"{name}, line {count + 1}: it has over {limits.LINE_CHARACTERS:,} characters. "
                "Put each text on a line of its own."
            )
        if "\n" in text or "\r" in text:
            text = "".join(pending)
            # A CR at the very end may be the first half of a CRLF.
            whole = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
            lines, pending = _LINE.findall(text, 0, whole), [text[whole:]]
            count, size = count + len(lines), len(pending[0])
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
