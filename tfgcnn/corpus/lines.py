"""A shard's bytes as blocks of whole lines, and shards of plain text."""

import codecs
import contextlib
import dataclasses
import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from tfgcnn.base.errors import arg
from tfgcnn.base.log import counted, printable
from tfgcnn.corpus.records import Bad, Fields, Format, Parsed, Results, Write
from tfgcnn.data.input import limits
from tfgcnn.data.input.encodings import pipe_encoding
from tfgcnn.data.input.lines import MARK_BAD
from tfgcnn.data.writing.compression import open_packed, packed

BLOCK_BYTES = 1 << 19
BOM = "\ufeff"
_MOST_SET_ASIDE = 1 << 20  # Of a bad record's bytes.


class Lines(NamedTuple):
    """Whole lines in UTF-8, if they are sound, and the number of the first."""

    first: int
    content: bytes

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        """Each has its end, which only a shard's last line may lack."""
        return enumerate(io.BytesIO(self.content), self.first)


def line_blocks(stream: io.BufferedReader, encoding: str | None) -> Iterator[Lines]:
    """There is at least one. A line that is over the limit is cut just after it."""
    encoding, start = encoding or pipe_encoding(stream), stream.peek(1)
    ends_in_cr = b"\r" in start[:-2] and b"\n" not in start
    source: Any = stream
    if codecs.lookup(encoding).name != "utf-8" or ends_in_cr:
        source = io.TextIOWrapper(stream, encoding, MARK_BAD, None if ends_in_cr else "\n")

    def utf8(part: str | bytes) -> bytes:
        return part.encode(errors="surrogatepass") if isinstance(part, str) else part

    def block() -> bytes:
        content = utf8(source.read(BLOCK_BYTES))
        rest = utf8(source.readline(limits.LINE_CHARACTERS + 1))
        if len(rest) > limits.LINE_CHARACTERS and not rest.endswith(b"\n"):
            while (skipped := utf8(source.readline(BLOCK_BYTES))) and not skipped.endswith(b"\n"):
                pass
            rest += b"\n"
        return content + rest

    lines = Lines(1, block())
    yield lines
    while content := block():
        lines = Lines(lines.first + lines.content.count(b"\n"), content)
        yield lines


def decoded(line: bytes) -> str:
    """Raises ValueError with the reason why it is bad."""
    if len(line) > limits.LINE_CHARACTERS:
        raise ValueError(f"it has over {limits.LINE_CHARACTERS:,} bytes")
    try:
        return line.decode().lstrip(BOM)  # Joined files have a mark at the start of each.
    except UnicodeError:
        raise ValueError(f"not valid text; if it is not UTF-8, give {arg('encoding')}") from None


def bad_line(number: int, reason: object, line: bytes) -> Bad:
    record = line[:_MOST_SET_ASIDE].rstrip(b"\r\n").decode(errors="backslashreplace")
    return Bad(number, str(reason), record)


def with_tail(record: bytes, tail: str) -> bytes:
    """Puts it before the record's line end. A record with no end gets one."""
    body = record.rstrip(b"\r\n")
    end = record[len(body) :] if record.endswith(b"\n") else b"\n"
    return body + tail.encode(errors="backslashreplace") + end


@dataclasses.dataclass
class LineFormat(Format):
    """One whose output is bytes, in the shard's own compression."""

    name: str
    codec: str | None
    note: str

    def open_output(
        self, file: IO[bytes], fields: Fields
    ) -> contextlib.AbstractContextManager[Write]:
        return open_packed(file, self.codec)


@dataclasses.dataclass
class PlainText(LineFormat):
    """A text on each line, or for `pairs` two with a tab between. `ends` is not part of a text."""

    pairs: bool
    ends: str

    def parse(self, block: Lines) -> Parsed:
        parsed = Parsed([], [], [])
        for number, line in block.numbered():
            try:
                parsed.texts.append(self._texts(decoded(line).rstrip(self.ends)))
                parsed.records.append(line)
            except ValueError as error:
                parsed.bad.append(bad_line(number, error, line))
        return parsed

    def with_results(self, records: list[bytes], results: Results, fields: Fields) -> bytes:
        columns = fields.columns if fields.on_lines else ()
        lines = (
            with_tail(records[place], "".join(f"\t{printable(x.spelled(own))}" for x in columns))
            for place, own in results.items()
        )
        return packed(b"".join(lines), self.codec)

    def _texts(self, line: str) -> tuple[str, ...]:
        if not self.pairs:
            return (line,)
        if len(sides := line.split("\t")) != 2:
            raise ValueError(f"it has {counted(len(sides) - 1, 'tab')}, and a pair needs one")
        return tuple(sides)
