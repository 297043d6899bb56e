"""Shards of JSON Lines. A line keeps its very bytes, and gains fields before its last brace."""

import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.corpus.lines import LineFormat, Lines, bad_line, decoded
from tfgcnn.corpus.records import Fields, Parsed, Results, cut_short, joined, text_columns
from tfgcnn.data.columns.profile import PAIR_NAME, folded
from tfgcnn.data.formats import json_rows
from tfgcnn.data.formats.readers import is_running_text
from tfgcnn.data.formats.records import deeper_than, record_table
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.input import limits
from tfgcnn.data.input.shards import suffix_of
from tfgcnn.data.sources import Texts
from tfgcnn.data.writing.compression import packed
from tfgcnn.data.writing.tables import Column, free_names

_SAMPLE_RECORDS = 200
_DECODER = json.JSONDecoder(strict=False)
_ENCODER = json.JSONEncoder(allow_nan=False)
_STARTS_AN_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"[^"]*"\s*:')
Record = dict[str, Any]


@dataclasses.dataclass
class JsonLines(LineFormat):
    """`sides` has the names of the fields that make each of a record's texts."""

    sides: list[list[str]]

    def parse(self, block: Lines) -> Parsed:
        records, texts, bad = [], list[Texts](), []
        is_usual, usual = len(self.sides) == len(self.sides[0]) == 1, self.sides[0][0]
        for number, line in block.numbered():
            try:
                if (record := _record(line)) is None:
                    continue
                if is_usual and isinstance(text := record.get(usual), str):
                    texts.append((text,))
                else:
                    texts.append(tuple(_text(record, names) for names in self.sides))
                records.append((line, record))
            except ValueError as error:
                if _STARTS_AN_OBJECT.match(line) and _is_cut_short(line):
                    raise cut_short(self.name, number) from None
                bad.append(bad_line(number, error, line))
        return Parsed(records, texts, bad)

    def with_results(
        self, records: list[tuple[bytes, Record]], results: Results, fields: Fields
    ) -> bytes:
        usual, parts = [column.name for column in fields.columns], list[bytes]()
        values = [_encoded(column, results.values()) for column in fields.columns]
        usual_tail = _tail(usual)
        for place, own in zip(results, zip(*values, strict=True), strict=True):
            line, record = records[place]
            is_free = record.keys().isdisjoint(usual)
            tail = usual_tail if is_free else _tail(free_names(fields.columns, record))
            start, _, end = line.rpartition(b"}")
            parts += start, (tail % own).encode(), end if end.endswith(b"\n") else b"\n"
        return packed(b"".join(parts), self.codec)


def _tail(names: list[str]) -> str:
    """What takes the place of a record's last brace, with a %s for each value."""
    return "".join(f', "{name}": %s' for name in names) + "}"


def _encoded(column: Column, results: Iterable[Any]) -> list[str]:
    """Numbers are encoded all at once, which takes a fraction of the time."""
    values = list(map(column.value, results))
    if values and column.kind in (float, int):
        return _ENCODER.encode(values)[1:-1].split(", ")
    return list(map(_ENCODER.encode, values))


def json_lines(
    name: str, codec: str | None, start: Lines, options: ReadOptions
) -> JsonLines | None:
    """Returns None if neither the shard's name nor its start says that it is JSON."""
    by_content = _STARTS_AN_OBJECT.match(start.content) and not is_running_text(name, options)
    if not (suffix_of(name) in json_rows.SUFFIXES or by_content):
        return None
    sample = list(itertools.islice(_sound_records(start), _SAMPLE_RECORDS))
    is_spread = start.content.lstrip().startswith(b"[") or not sample
    if suffix_of(name) == ".json" and is_spread and start.content.strip():
        raise UserError(
            f"{name} is not JSON Lines.",
            "Save it with one object on each line, or give a glob that leaves it out.",
        )
    if not sample:
        usual = {"text": "text", "pair": PAIR_NAME}
        flags = [options.asked(role) or usual[role] for role in options.roles]
        return JsonLines(name, codec, "", [flag.split(",") for flag in flags])
    table = record_table(name, ("jsonl", None), sample, lambda: sample)
    places, note = text_columns(table, options)
    return JsonLines(name, codec, note, [[table.header[n] for n in side] for side in places])


def _sound_records(lines: Lines) -> Iterator[tuple[int, Record]]:
    for number, line in lines.numbered():
        with contextlib.suppress(ValueError):
            if (record := _record(line)) and not deeper_than(record, limits.JSON_DEPTH):
                yield number, record


def _record(line: bytes) -> Record | None:
    """A blank line has none. Raises ValueError with the reason why it is bad."""
    text = decoded(line).strip(" \t\r\n")
    try:
        record, end = _DECODER.raw_decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:
        if not text.strip():
            return None
        fault = re.sub("( starting)? at$", "", getattr(error, "msg", str(error)))
        raise ValueError(f"not valid JSON ({fault})") from None
    if end < len(text):
        raise ValueError("not valid JSON (more follows its end)")
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def _is_cut_short(line: bytes) -> bool:
    return not line.endswith(b"\n") and not line.rstrip().endswith(b"}")


def _text(record: Record, names: list[str]) -> str:
    parts = [part for name in names if (part := _field(record, name)) is not None]
    if not parts:
        raise ValueError(f"it has no {','.join(names)!r}")
    if not all(isinstance(part, str) for part in parts):
        raise ValueError(f"its {','.join(names)!r} is not a string")
    return joined(parts)


def _field(record: Record, name: str) -> Any:
    """One record's `Text` is another's `text`, and `outer.inner` is a field of a field."""
    if name in record:
        return record[name]
    for key, value in record.items():
        if folded(key) == folded(name):
            return value
        if isinstance(value, dict) and name.startswith(f"{key}."):
            return _field(value, name.removeprefix(f"{key}."))
    return None
