"""Writing each record's result as a plain line, as JSON, or as a row of a table."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, listed, logger
from tfgcnn.data.columns import find_columns
from tfgcnn.data.formulas import escaped
from tfgcnn.data.table import Exact, Nested
from tfgcnn.data.unlabelled import InputRow, OpenInput
from tfgcnn.data.writing import TABLE_SUFFIXES, open_table, open_text, refuse_overwrite
from tfgcnn.settings.command_flags import EVERY_COLUMN

from .result_formats import ResultFormat

Results = Sequence[dict[str, Any]]
Write = Callable[[Sequence[InputRow], Results], None]


def is_json(output: str, asked: bool) -> bool:
    return asked or Path(output).suffix.lower() in (".jsonl", ".json")


@contextlib.contextmanager
def open_results(
    output: str,
    source: OpenInput,
    form: ResultFormat,
    as_json: bool,
    escape_formulas: bool | None = None,
    keep_columns: str | None = None,
) -> Iterator[Write]:
    """Yields a function that writes one block of results at once."""
    suffix = Path(output).suffix.lower()
    is_table, as_json = suffix in TABLE_SUFFIXES, is_json(output, as_json)
    _check(output, suffix, as_json, escape_formulas, keep_columns)
    refuse_overwrite(output, source.files)
    kept, written, escapes = _kept(source, keep_columns), 0, 0

    def inert(cell: str) -> str:
        nonlocal escapes
        safe = cell if escape_formulas is False else escaped(cell)
        escapes += safe != cell
        return safe

    def line(row: InputRow, result: dict[str, Any]) -> str:
        if not as_json:
            return "\t".join(form.line(result)) + "\n"
        if kept:
            cells = source.cells(row)
            result = _with_columns(result, [(source.header[n], cells[n]) for n in kept])
        return json.dumps(result, allow_nan=False) + "\n"

    opened: Any = open_text(output)
    if is_table:
        opened = open_table(output, source.header, form.columns, inert, False, source.parquet)
    with opened as emit:

        def write(records: Sequence[InputRow], results: Results) -> None:
            nonlocal written
            written += len(results)
            if is_table:
                emit(list(map(source.cells, records)), results)
            else:
                emit("".join(map(line, records, results)))

        yield write
    if output != "-":
        logger.info(f"Wrote {counted(written, 'result')} to {output}.")
    if escapes:
        logger.warning(
            f"Put ' before {counted(escapes, 'cell')} that a spreadsheet would run as a "
            "formula. --noescape_formulas leaves them as they are."
        )


def _check(
    output: str, suffix: str, as_json: bool, escape_formulas: bool | None, keep_columns: str | None
) -> None:
    if suffix in (".xlsx", ".xls", ".gz"):
        raise UserError(
            f"{output}: results are not written as {suffix}. Use .csv, .parquet or .jsonl."
        )
    if as_json and suffix in TABLE_SUFFIXES:
        raise UserError(f"--json does not apply to a {suffix} output. Leave it out, or use .jsonl.")
    if escape_formulas is not None and suffix not in (".csv", ".tsv"):
        raise UserError("--escape_formulas applies only to a .csv or .tsv --output. Leave it out.")
    if keep_columns and not as_json:
        raise UserError(
            "--keep_columns applies only to JSON, since a table keeps them all. Add --json, or "
            "leave it out."
        )


def _kept(source: OpenInput, names: str | None) -> list[int]:
    if not names or names == EVERY_COLUMN:
        return list(range(len(source.header))) if names else []
    if found := find_columns(source.header, source.name, names):
        return found
    raise UserError(
        f"{source.name} does not have all the columns of --keep_columns={names}. "
        f"Choose among {listed(list(map(repr, source.header)), 30)}."
    )


def _with_columns(result: dict[str, Any], cells: list[tuple[str, str]]) -> dict[str, Any]:
    """A result's own fields keep their names. A number or a list of the input stays one."""
    fields: dict[str, Any] = {}
    for name, cell in cells:
        while name in result or name in fields:
            name = f"input_{name}"
        fields[name] = cell
        if isinstance(cell, Exact | Nested):
            with contextlib.suppress(ValueError):
                fields[name] = json.loads(cell, parse_constant=str)
    return {**fields, **result}
