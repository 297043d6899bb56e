"""pandas' DataFrames and columns, as what a `Run` is asked about and as what it answers."""

from collections.abc import Sequence
from typing import Any

from tfgcnn.api.arguments import data_settings
from tfgcnn.api.review import texts_of
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.installing import install_command
from tfgcnn.data.columns.profile import PAIR_NAME
from tfgcnn.data.sources import Texts
from tfgcnn.data.writing.tables import Column, free_names
from tfgcnn.inference.texts import as_pairs, as_texts
from tfgcnn.runs.record import RunRecord


def rows_of(texts: Any, record: RunRecord, method: str, **columns: str | None) -> list[Texts]:
    """A DataFrame's columns are found as a file's are. A missing cell is an empty text."""
    if is_frame(texts):
        rows: list[Texts] = []
        if len(texts):
            with texts_of(texts, record, data_settings(record, **columns)) as source:
                source.in_blocks(lambda block: rows.extend(row.texts for row in block))
        return rows
    if named := [name for name, column in columns.items() if column is not None]:
        raise UserError(f"{arg(named[0])} applies only to a DataFrame.", "Leave it out.")
    if _is_column(texts):
        texts = texts.astype(object).where(texts.notna(), "")
    return as_pairs(texts, method) if record.config.pairs else as_texts(texts, method)


def frame_of(texts: Any, rows: Sequence[Texts]) -> Any:
    """What was asked about as a DataFrame, with any index that it had."""
    if is_frame(texts):
        return texts
    if _is_column(texts):
        return texts.to_frame("text" if texts.name is None else texts.name)
    try:
        import pandas
    except ImportError:
        raise UserError("as_frame needs pandas.", f"Run: {install_command('pandas')}") from None
    return pandas.DataFrame(rows, columns=["text", PAIR_NAME][: len(rows[0]) if rows else 1])


def with_results(frame: Any, results: Sequence[Any], columns: Sequence[Column]) -> Any:
    """Returns a copy."""
    values = (list(map(column.value, results)) for column in columns)
    return frame.assign(**dict(zip(free_names(columns, frame.columns), values, strict=True)))


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "iloc")


def _is_column(value: Any) -> bool:
    return hasattr(value, "to_frame") and hasattr(value, "iloc")
