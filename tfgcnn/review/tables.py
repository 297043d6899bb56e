"""The tables of audit, suggest and compare: a row's number, columns of ours, and then its own.

`data/formats/exports/reviewed.py` knows them by their columns' names, and reads them back.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, logger
from tfgcnn.base.permissions import ANYONE, Access
from tfgcnn.data.columns.profile import PAIR_NAME
from tfgcnn.data.formats.table import JoinedHeader
from tfgcnn.data.writing.formulas import escaped, is_at_risk
from tfgcnn.data.writing.protection import Protected, refuse_existing, refuse_harm
from tfgcnn.data.writing.tables import (
    TABLE_SUFFIXES,
    Column,
    Layout,
    Rows,
    joined_labels,
    open_table,
)
from tfgcnn.inference.targets import target_class


class Output(NamedTuple):
    """Where a table goes, and who may read the data that it is made from."""

    path: str
    access: Access = ANYONE


def checked_output(
    path: str | None, protected: Sequence[Protected], access: Access, overwrite: bool
) -> Output | None:
    """To be called before the long work. `overwrite` never applies to what is `protected`."""
    if path is None:
        return None
    refuse_harm(path, protected)
    if Path(path).suffix.lower() not in TABLE_SUFFIXES:
        raise UserError(
            f"{path} is not the name of a table.",
            f"Give {arg('output')} one that ends in .csv, .tsv, .xlsx or .parquet. "
            f"{arg('json', True)} prints JSON.",
        )
    if not overwrite:
        refuse_existing(path)
    return Output(path, access)


@contextlib.contextmanager
def opened(
    output: Output | None, headers: Mapping[str, list[str]], columns: Sequence[Column]
) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Yields a function to call once, with items that each have a `row`.

    `headers` names the rows' cells, for each of their origins.
    """
    if output is None:
        yield lambda items: None
        return
    header, written = JoinedHeader(headers), 0
    where = [Column("row", lambda item: item.row.number, int)]
    if len(headers) > 1:
        where.append(Column("source_file", lambda item: item.row.origin))
    layout = Layout(header.names, [*where, *columns], ours_first=True)
    escape = functools.partial(escaped, needs_it=is_at_risk)
    with open_table(output.path, layout, escape, output.access) as write:

        def write_all(items: Sequence[Any]) -> None:
            nonlocal written
            written = len(items)
            write(Rows([header.cells(item.row.origin, item.row.cells) for item in items], items))

        yield write_all
    logger.info(f"Wrote {counted(written, 'row')} to {output.path}.")


def as_json(row: Any, several_files: bool) -> dict[str, Any]:
    """The fields that say which row a result is for."""
    texts = dict(zip(("text", PAIR_NAME), row.texts, strict=False))
    return {"row": row.number, **({"source_file": row.origin} if several_files else {}), **texts}


def answer_column(
    name: str, value: Callable[[Any], Any], target_type: str, separator: str
) -> Column:
    target = target_class(target_type)
    if target.several:
        return Column(name, value, list, functools.partial(joined_labels, separator))
    if not target.has_labels:
        return Column(name, value, float, "{:.12g}".format)
    return Column(name, value)


def probability_column(name: str, value: Callable[[Any], float | None]) -> Column:
    return Column(name, value, float, "{:.4f}".format)
