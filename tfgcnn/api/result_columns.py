"""The columns that a result of `predict` adds to a table or a DataFrame."""

import functools
import itertools
import math
from operator import itemgetter
from typing import Any

from tfgcnn.base.formatting import Shaded, shaded
from tfgcnn.base.log import printable
from tfgcnn.data.writing.tables import Column, joined_labels
from tfgcnn.inference.targets import Number, OneLabel, SeveralLabels, Target, target_class
from tfgcnn.runs.record import RunRecord

Result = dict[str, Any]

_WORDS_LISTED = 5


def target_in(record: RunRecord) -> type[Target] | None:
    """A translator has none."""
    return (
        target_class(record.config.target_type) if record.config.choice.task == "classify" else None
    )


def result_columns(record: RunRecord, top_k: int | None, explain: bool) -> list[Column]:
    spell = functools.partial(joined_labels, record.columns.get("separator", "|"))
    by_target: dict[type[Target] | None, list[Column]] = {
        OneLabel: [
            Column("predicted_label", itemgetter("label")),
            Column("predicted_probability", itemgetter("probability"), float, rankable),
        ],
        SeveralLabels: [Column("predicted_labels", itemgetter("labels"), list, spell)],
        Number: [Column("predicted_value", itemgetter("value"), float, "{:.12g}".format)],
        None: [Column("predicted_output", itemgetter("output"))],
    }
    columns = by_target[target_in(record)]
    # The ranks start at 1, since the answer may be no label or several.
    for rank in range(1, min(top_k or 0, len(record.labels)) + 1):
        label, chance = (functools.partial(_ranked, rank, part) for part in range(2))
        columns.append(Column(f"predicted_label_{rank}", label))
        columns.append(Column(f"predicted_probability_{rank}", chance, float, rankable))
    return [*columns, Column("explanation", _explanation)] if explain else columns


def rankable(probability: float) -> str:
    """Six decimals, or near 1 enough to give three digits of what is missing."""
    decimals = 2 - math.floor(math.log10(1 - probability)) if probability < 1 else 0
    return f"{probability:.{min(max(decimals, 6), 16)}f}"


def weightiest(words: list[Shaded]) -> str:
    once = {(word.word.lower(), word.weight): word for word in reversed(words)}.values()
    ranked = sorted(once, key=lambda word: -abs(word.weight))[:_WORDS_LISTED]
    return "  ".join(f"{printable(word.word)} {word.weight:+.3g}" for word in ranked)


def _ranked(rank: int, part: int, result: Result) -> Any:
    return next(itertools.islice(result["probabilities"].items(), rank - 1, None))[part]


def _explanation(result: Result) -> str:
    return " | ".join(map(weightiest, shaded(result)))
