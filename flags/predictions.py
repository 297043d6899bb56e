"""Writing each record's result as a plain line, as JSON, or as a row of a table."""

import contextlib
import functools
import itertools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, logger, printable
from tfgcnn.base.permissions import ANYONE, Access
from tfgcnn.data.unlabelled import InputRow, LineCells, OpenInput
from tfgcnn.data.writing.compression import codec_for
from tfgcnn.data.writing.formulas import escaped, is_formula, is_reformatted
from tfgcnn.data.writing.originals import Originals
from tfgcnn.data.writing.protection import access_to
from tfgcnn.data.writing.tables import (
    TABLE_SUFFIXES,
    Layout,
    Rows,
    format_suffix,
    open_table,
    open_text,
)

from .kept_columns import json_lines, kept_names
from .result_formats import ResultFormat

Results = Sequence[dict[str, Any]]
Write = Callable[[Sequence[InputRow], Results], None]
# The same for rows that are all of one table.
_WritePart = Callable[[Originals, Sequence[InputRow], Results], None]

_NOT_WRITTEN = (".xls", ".ods", ".arrow", ".onnx", ".gz", ".bz2", ".xz", ".zst", ".zip")


def is_json(output: str, asked: bool) -> bool:
    return asked or format_suffix(output) in (".jsonl", ".json", ".ndjson")


@contextlib.contextmanager
def open_results(
    output: str,
    source: OpenInput,
    form: ResultFormat,
    as_json: bool,
    escape_formulas: bool | None = None,
    keep_columns: str | None = None,
) -> Iterator[Write]:
    """Yields a function that writes one block of results at once. Rows come in their order."""
    suffix = format_suffix(output)
    is_table, as_json = suffix in TABLE_SUFFIXES, is_json(output, as_json)
    _check(output, suffix, as_json, escape_formulas, keep_columns)
    has_texts = is_table or keep_columns or form.echoes
    access = access_to([source.name]) if has_texts and output != "-" else ANYONE
    if is_table:
        opened = _open_table(output, source, form, escape_formulas is not False, access)
    elif as_json:
        opened = _open_json(output, source, keep_columns, access)
    else:
        opened = _open_plain(output, form, access)
    tables, written = {table.name: table for table in source.tables}, 0
    originals = functools.lru_cache(1)(lambda name: Originals(tables[name]))
    with opened as write_part:

        def write(rows: Sequence[InputRow], results: Results) -> None:
            nonlocal written
            written += len(results)
            left = iter(results)
            for origin, group in itertools.groupby(rows, attrgetter("origin")):
                part = list(group)
                write_part(originals(origin), part, list(itertools.islice(left, len(part))))

        yield write
        if not written:  # An empty Parquet file still has its columns' types.
            write_part(originals(source.tables[0].name), [], [])
    if output != "-":
        logger.info(f"Wrote {counted(written, 'result')} to {output}.")


def cell_escape(form: ResultFormat) -> Callable[[str], str]:
    """Programs read tables too, so the input's numbers and dates get no mark, but labels do."""
    codes = set(filter(is_reformatted, form.labels))
    return functools.partial(escaped, needs_it=lambda cell: is_formula(cell) or cell in codes)


@contextlib.contextmanager
def _open_table(
    output: str, source: OpenInput, form: ResultFormat, escapes: bool, access: Access
) -> Iterator[_WritePart]:
    with_mark, marked = cell_escape(form), 0
    is_parquet = format_suffix(output) == ".parquet"

    def escape(cell: str) -> str:
        nonlocal marked
        safe = with_mark(cell) if escapes else cell
        marked += safe != cell
        return safe

    def write_part(originals: Originals, rows: Sequence[InputRow], results: Results) -> None:
        block = originals.block(rows) if is_parquet else None
        write(Rows(list(map(source.cells, rows)), results, block))

    with open_table(output, Layout(source.header, form.columns), escape, access) as write:
        yield write_part
    if marked:
        logger.warning(
            f"Put ' before {counted(marked, 'cell')} that a spreadsheet would run as a formula "
            "or change. --noescape_formulas leaves them as they are."
        )


@contextlib.contextmanager
def _open_json(
    output: str, source: OpenInput, keep_columns: str | None, access: Access
) -> Iterator[_WritePart]:
    names = kept_names(source, keep_columns) if keep_columns else None

    def write_part(originals: Originals, rows: Sequence[InputRow], results: Results) -> None:
        if keep_columns:
            lines = json_lines(originals, rows, results, names)
        else:
            lines = [json.dumps(result, allow_nan=False) for result in results]
        if keep_columns and _is_terminal(output):
            lines = list(map(printable, lines))
        emit("".join(f"{line}\n" for line in lines))

    with open_text(output, access) as emit:
        yield write_part


@contextlib.contextmanager
def _open_plain(output: str, form: ResultFormat, access: Access) -> Iterator[_WritePart]:
    on_terminal, texts_only = _is_terminal(output), format_suffix(output) == ".txt"

    def own_line(originals: Originals, row: InputRow) -> str:
        if isinstance(row.cells, LineCells) and not on_terminal:
            return row.cells.line.removesuffix("\n")
        line = (None if texts_only else originals.line(row)) or row.texts[0]
        return printable(line) if on_terminal else line

    def write_part(originals: Originals, rows: Sequence[InputRow], results: Results) -> None:
        if form.echoes:
            lines = [own_line(originals, row) for row in rows]
        else:
            lines = ["\t".join(form.line(result)) for result in results]
        emit("".join(f"{line}\n" for line in lines))

    with open_text(output, access) as emit:
        yield write_part


def _is_terminal(output: str) -> bool:
    return output == "-" and sys.stdout.isatty()


def _check(
    output: str, suffix: str, as_json: bool, escape_formulas: bool | None, keep_columns: str | None
) -> None:
    if suffix in _NOT_WRITTEN:
        raise UserError(
            f"{output}: results are not written as {suffix}.",
            "Use .csv, .xlsx, .parquet or .jsonl.",
        )
    if codec_for(output) and suffix in (".xlsx", ".parquet"):
        raise UserError(f"{output}: a {suffix} file compresses itself.", f"End it in {suffix}.")
    if as_json and suffix in TABLE_SUFFIXES:
        raise UserError(
            f"--json does not apply to a {suffix} output.", "Leave it out, or use .jsonl."
        )
    if escape_formulas is not None and suffix not in (".csv", ".tsv"):
        raise UserError(
            "--escape_formulas applies only to a .csv or .tsv --output.", "Leave it out."
        )
    if keep_columns and not as_json:
        raise UserError(
            "--keep_columns applies only to JSON, since a table keeps them all.",
            "Add --json, or leave it out.",
        )
