"""Writing each record's result as a plain line, JSON or CSV, and never over the input."""

import codecs
import contextlib
import csv
import dataclasses
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, logger
from tfgcnn.data.formulas import escaped
from tfgcnn.data.unlabelled import InputRow, OpenInput

from .result_formats import ResultFormat

Results = Sequence[dict[str, Any]]
Write = Callable[[Sequence[InputRow], Results], None]


@contextlib.contextmanager
def open_results(
    output: str,
    source: OpenInput,
    form: ResultFormat,
    as_json: bool,
    top_k: int | None = None,
    escape_formulas: bool | None = None,
) -> Iterator[Write]:
    """Yields a function that writes one block of results at once."""
    suffix = Path(output).suffix.lower()
    separator = {".csv": ",", ".tsv": "\t"}.get(suffix)
    if suffix in (".xlsx", ".xls", ".parquet", ".gz"):
        raise UserError(f"{output}: results are not written as {suffix}. Use .csv or .jsonl.")
    if separator and (as_json or top_k):
        flag = "--json" if as_json else "--top_k"
        raise UserError(f"{flag} does not apply to a {suffix} output. Leave it out, or use .jsonl.")
    if escape_formulas is not None and not separator:
        raise UserError("--escape_formulas applies only to a .csv or .tsv --output. Leave it out.")
    _refuse_overwrite(output, source)
    written, table = 0, _Table(separator or ",", escape_formulas is not False)
    with _open(output) as emit:
        if separator:
            # The byte order mark makes Excel read the file as UTF-8.
            emit("\ufeff" + table.text([_header(source.header, form.columns)]))

        def write(records: Sequence[InputRow], results: Results) -> None:
            nonlocal written
            written += len(results)
            if separator:
                pairs = zip(records, results, strict=True)
                emit(table.text([[*row.cells, *form.cells(result)] for row, result in pairs]))
            elif as_json or suffix in (".jsonl", ".json"):
                emit("".join(json.dumps(result, allow_nan=False) + "\n" for result in results))
            else:
                emit("".join("\t".join(form.line(r, top_k or 1)) + "\n" for r in results))

        yield write
    if output != "-":
        logger.info(f"Wrote {counted(written, 'result')} to {output}.")
    if table.escaped:
        logger.warning(
            f"Put ' before {counted(table.escaped, 'cell')} that a spreadsheet would run as a "
            "formula. --noescape_formulas leaves them as they are."
        )


def _refuse_overwrite(output: str, source: OpenInput) -> None:
    try:
        target = os.fstat(sys.stdout.fileno()) if output == "-" else Path(output).stat()
    except (OSError, ValueError):
        return
    if any(os.path.samestat(target, status) for status in source.files):
        name = "Standard output" if output == "-" else output
        raise UserError(f"{name} is the input file itself. Give --output another name.")


@contextlib.contextmanager
def _open(output: str) -> Iterator[Callable[[str], None]]:
    """A regular file appears only when it is whole. Anything else gets each block at once."""
    path = Path(output)
    try:
        with contextlib.ExitStack() as stack:
            if output == "-":
                stream: Any = sys.stdout
            elif path.exists() and not path.is_file():
                stream = stack.enter_context(path.open("w", encoding="utf-8", newline=""))
            else:
                whole = files.whole_file(path.resolve() if path.is_symlink() else path)
                stream = codecs.getwriter("utf-8")(stack.enter_context(whole))

            def emit(text: str) -> None:
                stream.write(text)
                stream.flush()

            yield emit
    except BrokenPipeError:
        raise
    except OSError as error:
        raise files.WriteError("standard output" if output == "-" else output, error) from None


def _header(columns: Sequence[str], added: Sequence[str]) -> list[str]:
    """Adds our columns, under names that the input does not have."""
    for number in itertools.count(1):
        tail = "" if number == 1 else f"_{number}"
        ours = [name + tail for name in added]
        if not set(ours) & set(columns):
            break
    return [*columns, *ours]


@dataclasses.dataclass
class _Table:
    separator: str
    escapes: bool
    escaped: int = 0

    def text(self, rows: Sequence[Sequence[str]]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator).writerows(map(self._inert, row) for row in rows)
        return text.getvalue()

    def _inert(self, cell: str) -> str:
        written = escaped(cell) if self.escapes else cell
        self.escaped += written != cell
        return written
