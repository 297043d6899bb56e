"""The tables of audit, suggest and compare: a row's number, columns of ours, and then its own.

`data/formats/exports/reviewed.py` knows them by their columns' names, and reads them back.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, logger
from tfgcnn.data.formulas import escaped_reversibly
from tfgcnn.data.profile import PAIR_NAME
from tfgcnn.data.table import JoinedHeader
from tfgcnn.data.writing import TABLE_SUFFIXES, Column, joined_labels, open_table, refuse_overwrite


@contextlib.contextmanager
def opened(
    output: str | None, headers: Mapping[str, list[str]], columns: Sequence[Column]
) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Yields a function to call once, with items that each have a `row`.

    `headers` names the rows' cells, for each of their origins. A bad `output` is refused at once.
    """
    if output is None:
        yield lambda items: None
        return
    if Path(output).suffix.lower() not in TABLE_SUFFIXES:
        raise UserError(
            f"{output} is not the name of a table. Give --output one that ends in .csv, .tsv or "
            ".parquet. --json prints JSON."
        )
    refuse_overwrite(output, (path.stat() for path in map(Path, headers) if path.is_file()))
    header, written = JoinedHeader(headers), 0
    where = [Column("row", lambda item: item.row.number, int)]
    where += [Column("source_file", lambda item: item.row.origin)] * (len(headers) > 1)
    with open_table(output, header.names, [*where, *columns], escaped_reversibly, True) as write:

        def write_all(items: Sequence[Any]) -> None:
            nonlocal written
            written = len(items)
            write([header.cells(item.row.origin, item.row.cells) for item in items], items)

        yield write_all
    logger.info(f"Wrote {counted(written, 'row')} to {output}.")


def as_json(row: Any, several_files: bool) -> dict[str, Any]:
    """The fields that say which row a result is for."""
    texts = dict(zip(("text", PAIR_NAME), row.texts, strict=False))
    return {"row": row.number, **({"source_file": row.origin} if several_files else {}), **texts}


def answer_column(
    name: str, value: Callable[[Any], Any], target_type: str, separator: str
) -> Column:
    if target_type == "multi_label":
        return Column(name, value, list, functools.partial(joined_labels, separator))
    if target_type == "number":
        return Column(name, value, float, "{:.12g}".format)
    return Column(name, value)


def probability_column(name: str, value: Callable[[Any], float | None]) -> Column:
    return Column(name, value, float, "{:.4f}".format)
