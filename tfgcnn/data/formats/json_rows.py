"""JSON Lines, and a JSON array of any size."""

import decimal
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ijson

from tfgcnn.base.errors import UserError
from tfgcnn.data import limits
from tfgcnn.data.formats.records import record_table, too_deep
from tfgcnn.data.lines import TextInput
from tfgcnn.data.shards import suffix_of
from tfgcnn.data.table import ReadOptions, Table, is_by_label

SUFFIXES = (".json", ".jsonl", ".ndjson")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
# Not JSON, but Python writes these words, and deleting the last row leaves the comma.
_NONSTANDARD = r"NaN|Infinity|,(?=\s*\])"
_STANDARD = {"NaN": "null", "Infinity": "1e999", ",": ""}
_STRING_OR_NONSTANDARD = re.compile(f"{_STRING}|{_NONSTANDARD}", re.DOTALL)
_CONTROL = re.compile(r"[\0-\x1f]")
_WHOLE_TOKENS = re.compile(rf'(?:[^"NI,]++|{_STRING}|N..|I.{{7}}|,(?=\s*\S))*+', re.DOTALL)
_LONG = 1 << 16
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
    # The C backend spoils or refuses half an emoji, as a cut tweet has.
    events = ijson.get_backend("python").basic_parse(ijson.from_iter(_standard_json(text)))
    number, depth, element = 1, 0, ijson.ObjectBuilder()
    try:
        next(events)  # The array's own bracket.
        for event, value in events:
            depth += event.startswith("start_") - event.startswith("end_")
            if depth > limits.JSON_DEPTH:
                raise too_deep(text.name, number)
            if depth >= 0:
                element.event(event, float(value) if isinstance(value, decimal.Decimal) else value)
            if depth == 0:
                yield number, element.value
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
            break
    yield _STRING_OR_NONSTANDARD.sub(_standard, held).encode()


def _standard(token: re.Match[str]) -> str:
    if token[0] in _STANDARD:
        return _STANDARD[token[0]]
    return _CONTROL.sub(lambda control: json.dumps(control[0])[1:-1], token[0])


def _not_json(name: str, number: int, error: object) -> UserError:
    return UserError(
        f"{name}, row {number}: not valid JSON ({getattr(error, 'msg', error)}). {_SHAPE}"
    )
