"""JSON Lines, and a JSON array of any size."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data import limits
from tfgcnn.data.formats.records import record_table, too_deep
from tfgcnn.data.lines import TextInput
from tfgcnn.data.shards import suffix_of
from tfgcnn.data.table import ReadOptions, Table, is_by_label

SUFFIXES = (".json", ".jsonl", ".ndjson")
_SPACE = re.compile(r"\s*")
_SHAPE = "Save it as JSON Lines, with one object a line, or as one array of objects."


def read(text: TextInput, options: ReadOptions) -> Table | None:
    """Returns None if neither the name nor the start of the text says that it is JSON."""
    start = (next(text.blocks(), "") if text.is_file else "".join(text.head)).lstrip()
    line, _, more = start.partition("\n")
    by_name = suffix_of(text.name) in SUFFIXES
    is_array = re.match(r'\[\s*\{\s*"', start) or (by_name and start.startswith("["))
    records: Callable[[], Iterator[tuple[int, Any]]]
    if is_array and not (more.lstrip().startswith("[") and line.rstrip().endswith("]")):
        kind, records = "json", functools.partial(_elements, text)
    elif by_name and re.fullmatch(r'\{\s*("[^"]*"\s*:\s*[\[{]\s*)?', line):
        raise _one_object(text.name)
    elif by_name or re.match(r'\{\s*"[^"]*"\s*:', line):
        kind, records = "jsonl", lambda: _lines(text.lines(), text.name)
    else:
        return None
    if text.is_file:
        # An output keeps all of its input's columns, even those that only a late record has.
        # A label's own field may come late, too.
        sampled = "label" in options.roles and not is_by_label(options)
        first = itertools.islice(records(), limits.SAMPLE_ROWS if sampled else None)
        table = record_table(text.name, (kind, text.encoding), first, records)
        if len(table.sample) == 1 and kind == "jsonl":
            _refuse_columns_in_one_object(next(records())[1], text.name)
        return table
    arriving = records()
    peeked = list(itertools.islice(arriving, 1))
    return record_table(
        text.name, (kind, text.encoding), peeked, lambda: itertools.chain(peeked, arriving)
    )


def _refuse_columns_in_one_object(record: Any, name: str) -> None:
    values = record.values() if isinstance(record, dict) else [""]
    tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if tables or all(isinstance(value, dict | list) for value in values):
        raise _one_object(name)


def _one_object(name: str) -> UserError:
    return UserError(f"{name} is one JSON object, not a list of rows. {_SHAPE}")


def _lines(lines: Iterable[str], name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield number, json.loads(line.removeprefix("\ufeff"), strict=False)
            except RecursionError:
                raise too_deep(name, number) from None
            except ValueError as error:
                raise _not_json(name, number, error) from None


def _elements(text: TextInput) -> Iterator[tuple[int, Any]]:
    """Holds one element at a time, so the array may be larger than memory."""
    blocks, decoder = text.blocks(), json.JSONDecoder(strict=False)
    held, place = "", 0

    def read_more() -> bool:
        """Doubles what is held, so that a long element is not parsed over and over."""
        nonlocal held, place
        parts, size = [held[place:]], 0
        while size <= len(parts[0]) and (block := next(blocks, None)):
            parts.append(block)
            size += len(block)
        held, place = "".join(parts), 0
        return size > 0

    def next_mark() -> str:
        nonlocal place
        while (place := _skip_space(held, place)) == len(held) and read_more():
            pass
        return held[place : place + 1]

    next_mark()
    place += 1
    for number in itertools.count(1):
        if next_mark() == "]":
            break
        while True:
            try:
                element, place = decoder.raw_decode(held, place)
                break
            except RecursionError:
                raise too_deep(text.name, number) from None
            except ValueError as error:
                if len(held) - place > limits.LINE_CHARACTERS or not read_more():
                    raise _not_json(text.name, number, error) from None
        yield number, element
        if (mark := next_mark()) not in (",", "]"):
            raise _not_json(text.name, number, "no comma or ] follows it; is the file cut off?")
        place += mark == ","
    place += 1
    if next_mark():
        raise UserError(f"{text.name} goes on after the end of its JSON array. {_SHAPE}")


def _skip_space(text: str, place: int) -> int:
    space = _SPACE.match(text, place)
    return space.end() if space else place


def _not_json(name: str, number: int, error: object) -> UserError:
    return UserError(
        f"{name}, row {number}: not valid JSON ({getattr(error, 'msg', error)}). {_SHAPE}"
    )
