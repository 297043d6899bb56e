"""A record as JSON, with every digit of its numbers."""

import datetime
import decimal
import json
import math
from collections.abc import Mapping
from typing import Any

from tfgcnn.data.formats.table import as_cell


class _Number(str):
    """One that is kept as it was spelled."""


def exact_record(line: str) -> Any:
    """Reads a line of JSON so that `json_text` writes its numbers back unrounded."""
    return json.loads(line, strict=False, parse_float=_Number, parse_constant=_Number)


def json_text(value: Any) -> str:
    """Where JSON has no such type, a time is in ISO 8601, NaN is null, and the rest are text."""
    if isinstance(value, Mapping):
        fields = (f"{json.dumps(as_cell(key))}: {json_text(own)}" for key, own in value.items())
        return "{" + ", ".join(fields) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(json_text, value)) + "]"
    if isinstance(value, _Number | decimal.Decimal):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if isinstance(value, datetime.date | datetime.time):
        value = value.isoformat()
    return json.dumps(value, default=as_cell)
