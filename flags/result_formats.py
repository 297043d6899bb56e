"""How each kind of result is written where JSON is not wanted."""

import functools
import itertools
from collections.abc import Callable, Sequence
from operator import itemgetter, methodcaller
from typing import NamedTuple

from tfgcnn.api.result_columns import Result, result_columns, target_in
from tfgcnn.base.log import printable
from tfgcnn.data.writing.tables import Column
from tfgcnn.inference.targets import Number, SeveralLabels, Target
from tfgcnn.runs.record import RunRecord


class ResultFormat(NamedTuple):
    """The added `columns` of a table, the fields of a plain `line`, and the model's `labels`.

    With `echoes`, a plain line is the input's own instead.
    """

    columns: list[Column]
    line: Callable[[Result], list[str]]
    labels: Sequence[str] = ()
    echoes: bool = False


def format_of(record: RunRecord, top_k: int | None, explain: bool) -> ResultFormat:
    line = _LINES.get(target_in(record), functools.partial(_likeliest, top_k or 1))
    return ResultFormat(result_columns(record, top_k, explain), line, record.labels)


def _likeliest(top_k: int, result: Result) -> list[str]:
    """An abstention leaves the first label empty."""
    ranked = list(itertools.islice(result["probabilities"].items(), top_k))
    ranked[0] = result["label"] or "", result["probability"]
    return [f"{printable(label)}\t{chance:.4f}" for label, chance in ranked]


def _score_line(result: Result) -> list[str]:
    fields = [f"{result['log_probability']:.4f}", str(result["tokens"])]
    return [*fields, f"{result['bits_per_byte']:.4f}"] if "bits_per_byte" in result else fields


_LINES: dict[type[Target] | None, Callable[[Result], list[str]]] = {
    SeveralLabels: lambda result: list(map(printable, result["labels"])),
    Number: lambda result: [f"{result['value']:.12g}"],
    None: lambda result: [printable(result["output"])],
}
SCORES = ResultFormat(
    [
        Column("log_probability", itemgetter("log_probability"), float, "{:.6f}".format),
        Column("tokens", itemgetter("tokens"), int),
        # An export of format 1 lacks these.
        Column("unknown", methodcaller("get", "unknown"), int),
        Column("bits_per_byte", methodcaller("get", "bits_per_byte"), float, "{:.6f}".format),
    ],
    _score_line,
)
