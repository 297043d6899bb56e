"""How each kind of result is written where JSON is not wanted."""

import functools
import itertools
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tfgcnn.base.log import printable
from tfgcnn.runs.record import RunRecord

Result = dict[str, Any]


class ResultFormat(NamedTuple):
    """The added `columns` of a table and their `cells`, and the fields of a plain `line`."""

    columns: tuple[str, ...]
    cells: Callable[[Result], list[str]]
    line: Callable[[Result, int], list[str]]  # Also takes --top_k.


def format_of(record: RunRecord) -> ResultFormat:
    if record.config.target_type == "multi_label":
        joined = functools.partial(_joined, record.columns.get("separator", "|"))
        return ResultFormat(("predicted_labels",), joined, _given)
    return {"number": _NUMBERS, "sequence": _OUTPUTS}.get(record.config.target_type, _LABELS)


def _likeliest(result: Result, top_k: int) -> list[str]:
    """An abstention leaves the first label empty."""
    ranked = list(itertools.islice(result["probabilities"].items(), top_k))
    ranked[0] = result["label"] or "", result["probability"]
    return [f"{printable(label)}\t{chance:.4f}" for label, chance in ranked]


def _rankable(probability: float) -> str:
    """Six decimals, or near 1 enough to give three digits of what is missing."""
    decimals = 2 - math.floor(math.log10(1 - probability)) if probability < 1 else 0
    return f"{probability:.{min(max(decimals, 6), 16)}f}"


def _given(result: Result, _: int) -> list[str]:
    return list(map(printable, result["labels"]))


def _joined(separator: str, result: Result) -> list[str]:
    """A JSON list where a label holds the separator."""
    labels = result["labels"]
    clashes = any(separator in label for label in labels)
    return [json.dumps(labels, ensure_ascii=False) if clashes else separator.join(labels)]


def _value(result: Result, _: int = 0) -> list[str]:
    return [f"{result['value']:.12g}"]


_LABELS = ResultFormat(
    ("predicted_label", "predicted_probability"),
    lambda result: [result["label"] or "", _rankable(result["probability"])],
    _likeliest,
)
_NUMBERS = ResultFormat(("predicted_value",), _value, _value)
_OUTPUTS = ResultFormat(
    ("predicted_output",),
    lambda result: [result["output"]],
    lambda result, _: [printable(result["output"])],
)
SCORES = ResultFormat(
    ("log_probability", "tokens"),
    lambda result: [f"{result['log_probability']:.6f}", str(result["tokens"])],
    lambda result, _: [f"{result['log_probability']:.4f}", str(result["tokens"])],
)
