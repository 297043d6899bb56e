"""JSON Lines, JSON arrays of any size, and JSON objects with the rows inside."""

import dataclasses
import decimal
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ijson

from tfgcnn.base.errors import UserError
from tfgcnn.data.columns.profile import folded, usual_names
from tfgcnn.data.formats import json_shapes
from tfgcnn.data.formats.exports.chat import is_conversation
from tfgcnn.data.formats.exports.columns import parsed
from tfgcnn.data.formats.records import Record, record_table, too_deep
from tfgcnn.data.formats.table import ReadOptions, Table, is_by_label
from tfgcnn.data.input import limits
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.shards import suffix_of

SUFFIXES = (".json", ".jsonl", ".ndjson")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
# Not JSON, but Python writes these words, and deleting the last row leaves the comma.
# Joined files may each start with a byte order mark.
_NONSTANDARD = r"NaN|Infinity|\ufeff|,(?=\s*\])"
_STANDARD = {"NaN": "null", "Infinity": "1e999", ",": "", "\ufeff": ""}
_STRING_OR_NONSTANDARD = re.compile(f"{_STRING}|{_NONSTANDARD}", re.DOTALL)
_CONTROL = re.compile(r"[\0-\x1f]")
_WHOLE_TOKENS = re.compile(rf'(?:[^"NI,]++|{_STRING}|N..|I.{{7}}|,(?=\s*\S))*+', re.DOTALL)
_VALUE_START = re.compile(r"[^\s\ufeff]")
Numbered = Iterator[Record]
_LONG = 1 << 16
_SHAPE = "Save it as JSON Lines, with one object per line, or as one array of objects."


def read(text: TextInput, options: ReadOptions) -> Table | None:
    """Returns None if neither the name nor the start of the text says that it is JSON."""
    start = (next(text.blocks(), "") if text.is_file else "".join(text.head)).lstrip()
    line, _, more = start.replace("\r\n", "\n").replace("\r", "\n").partition("\n")
    by_name = suffix_of(text.name) in SUFFIXES
    is_array = re.match(r'\[\s*\{\s*"', start) or (by_name and start.startswith("["))
    is_array = is_array or (not text.is_file and line.strip() == "[")
    records: Callable[[], Numbered]
    is_arrays = more.lstrip().startswith("[") and line.rstrip().endswith("]")
    is_open = re.fullmatch(r'\{\s*("[^"]*"\s*:.*[\[{,]\s*)?', line)
    if is_arrays and is_conversation(parsed(line)):
        kind, records = "jsonl", lambda: _lines(text.lines(), text.name)
    elif is_array and (not is_arrays or re.match(r"\[\s*\{", start)):
        kind, records = "json", functools.partial(_elements, text)
    elif is_open and (by_name or re.match(r'\{\s*"[^"]*"\s*:', start) or not text.is_file):
        kind, records = "json", functools.partial(iter, _objects(text))
    elif by_name or re.match(r'\{\s*"[^"]*"\s*:', line):
        kind, records = "jsonl", lambda: _lines(text.lines(), text.name)
    else:
        return None
    if not text.is_file:
        records = _read_once(records())
    notes = []
    values = [record.value for record in itertools.islice(records(), 2 if text.is_file else 1)]
    alone = len(values) == 1 and not is_array and (text.is_file or kind == "json")
    if values and json_shapes.holds_rows(values[0], options, alone):
        key = json_shapes.rows_key(values[0], text.name, options)
        kind, records = "json", functools.partial(_inside, records, key, text.name, options)
        notes = [f"The rows are those at {key!r}."] if key else []
    records = functools.partial(_under_header, records, options)

    def table(named_by: int | None) -> Table:
        first = itertools.islice(records(), named_by)
        made = record_table(text.name, (kind, text.encoding), first, records)
        late = functools.partial(table, None) if named_by and text.is_file else None
        return dataclasses.replace(made, notes=tuple(notes), with_late_columns=late)

    # An output keeps all of its input's columns, even those that only a late record has.
    # A label's own field may come late, too.
    sampled = "label" in options.roles and not is_by_label(options)
    return table(1 if not text.is_file else limits.SAMPLE_ROWS if sampled else None)


def _read_once(arriving: Numbered) -> Callable[[], Numbered]:
    """For a pipe. Its first two records can be read again and again, and the rest once."""
    kept: list[Record] = []

    def records() -> Numbered:
        yield from list(kept)
        for record in arriving:
            if len(kept) < 2:
                kept.append(record)
            yield record

    return records


def _inside(values: Callable[[], Numbered], key: str, name: str, options: ReadOptions) -> Numbered:
    """There may be several values, as a web service gives page after page."""
    rows = (row for one in values() for row in json_shapes.rows_at(one.value, key, name, options))
    return itertools.starmap(Record, enumerate(rows, 1))


def _under_header(records: Callable[[], Numbered], options: ReadOptions) -> Numbered:
    """Rows that are lists may start with one of names, as a spreadsheet's do, or be chats."""
    header = None
    for place, record in enumerate(records()):
        value = record.value
        if place == 0 and isinstance(value, list) and _is_header(value, options):
            header = value
        elif is_conversation(value):
            yield Record(record.number, {"messages": value})
        elif not (header and isinstance(value, list)):
            yield record
        elif value != header:
            yield Record(record.number, dict(zip(header, value, strict=False)))


def _is_header(record: list[Any], options: ReadOptions) -> bool:
    names = {folded(cell) for cell in record if isinstance(cell, str)}
    usual = usual_names(options)
    return all(
        names.intersection([*usual[role], folded(options.typed.get(role, role))])
        for role in ("text", "label")
    )


def _objects(text: TextInput) -> list[Record]:
    """One or more that are spread over lines."""
    content = text.whole(limits.JSON_OBJECT_CHARACTERS, _SHAPE)
    decoder, place = json.JSONDecoder(strict=False), 0
    values: list[Record] = []
    while start := _VALUE_START.search(content, place):
        try:
            value, place = decoder.raw_decode(content, start.start())
        except RecursionError:
            raise too_deep(text.name, len(values) + 1) from None
        except ValueError as error:
            raise _not_json(text.name, getattr(error, "lineno", 1), error) from None
        values.append(Record(len(values) + 1, value))
    return values


def _lines(lines: Iterable[str], name: str) -> Numbered:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield Record(number, json.loads(line, strict=False), line.rstrip("\r\n"))
            except RecursionError:
                raise too_deep(name, number) from None
            except ValueError as error:
                raise _not_json(name, number, error) from None


def _elements(text: TextInput) -> Numbered:
    """Holds one element at a time, so the array may be larger than memory."""
    # The C backend spoils or refuses half an emoji, as a cut tweet has.
    events = ijson.get_backend("python").basic_parse(
        ijson.from_iter(_standard_json(text)), multiple_values=True
    )
    number, depth, element = 1, -1, ijson.ObjectBuilder()
    try:
        for event, value in events:
            if depth < 0:  # An array's own bracket. Joined files have several arrays.
                if event != "start_array":
                    raise ijson.JSONError
                depth = 0
                continue
            depth += event.startswith("start_") - event.startswith("end_")
            if depth > limits.JSON_DEPTH:
                raise too_deep(text.name, number)
            if depth >= 0:
                element.event(event, float(value) if isinstance(value, decimal.Decimal) else value)
            if depth == 0:
                yield Record(number, element.value)
                number, element = number + 1, ijson.ObjectBuilder()
    except (ijson.JSONError, ValueError) as error:
        if depth < 0:
            problem = f"{text.name} goes on after the end of its JSON array. {_SHAPE}"
            raise UserError(problem) from None
        reason = "the file is cut off" if isinstance(error, ijson.IncompleteJSONError) else error
        reason = f"{getattr(reason, 'msg', reason)!s:.80}"
        if depth == 0 and number > 1:
            number, reason = number - 1, f"after this row, {reason}"
        raise _not_json(text.name, number, reason) from None


def _standard_json(text: TextInput) -> Iterator[bytes]:
    """The text with what is `_NONSTANDARD` replaced, and raw tabs and line ends escaped."""
    held, unfinished = "", 0
    for block in text.blocks():
        held += block
        if _LONG < len(held) < 2 * unfinished:
            continue  # Looking through a long string after each block would take quadratic time.
        whole = _WHOLE_TOKENS.match(held)
        assert whole is not None
        ready, held = whole[0], held[whole.end() :]
        if ready:
            yield _STRING_OR_NONSTANDARD.sub(_standard, ready).encode()
        if (unfinished := len(held)) > limits.LINE_CHARACTERS:
            raise ValueError(f"a string has over {limits.LINE_CHARACTERS:,} characters")
    yield _STRING_OR_NONSTANDARD.sub(_standard, held).encode()


def _standard(token: re.Match[str]) -> str:
    if token[0] in _STANDARD:
        return _STANDARD[token[0]]
    return _CONTROL.sub(lambda control: json.dumps(control[0])[1:-1], token[0])


def _not_json(name: str, number: int, error: object) -> UserError:
    if isinstance(error, json.JSONDecodeError):
        rest = error.doc[error.pos : error.pos + 20].strip()
        error = f"{error.msg.removesuffix(' at')} at {repr(rest) if rest else 'its end'}"
    return UserError(f"{name}, row {number}: not valid JSON ({error}).", f"{_SHAPE}")
