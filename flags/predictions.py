"""Writing each record's result as a plain line, JSON or CSV, and never over the input."""

import codecs
import contextlib
import csv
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
from tfgcnn.data.profile import NUMBER
from tfgcnn.data.unlabelled import InputRow, OpenInput

from .result_formats import ResultFormat

Results = Sequence[dict[str, Any]]
Write = Callable[[Sequence[InputRow], Results], None]


@contextlib.contextmanager
def open_results(
    output: str, source: OpenInput, form: ResultFormat, as_json: bool, top_k: int | None = None
) -> Iterator[Write]:
    """Yields a function that writes one block of results at once."""
    suffix = Path(output).suffix.lower()
    separator = {".csv": ",", ".tsv": "\t"}.get(suffix)
    if suffix in (".xlsx", ".xls", ".parquet", ".gz"):
        raise UserError(f"{output}: results are not written as {suffix}. Use .csv or .jsonl.")
    if separator and (as_json or top_k):
        flag = "--json" if as_json else "--top_k"
        raise UserError(f"{flag} does not apply to a {suffix} output. Leave it out, or use .jsonl.")
    _refuse_overwrite(output, source)
    written = 0
    with _open(output) as emit:
        if separator:
            # The byte order mark makes Excel read the file as UTF-8.
            emit("\ufeff" + _csv([_header(source.header, form.columns)], separator))

        def write(records: Sequence[InputRow], results: Results) -> None:
            nonlocal written
            written += len(results)
            if separator:
                pairs = zip(records, results, strict=True)
                emit(
                    _csv(
                        [[*record.cells, *form.cells(result)] for record, result in pairs],
                        separator,
                    )
                )
            elif as_json or suffix in (".jsonl", ".json"):
                emit("".join(json.dumps(result, allow_nan=False) + "\n" for result in results))
            else:
                emit("".join("\t".join(form.line(r, top_k or 1)) + "\n" for r in results))

        yield write
    if output != "-":
        logger.info(f"Wrote {counted(written, 'result')} to {output}.")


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


def _csv(rows: Sequence[Sequence[str]], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would run as a formula."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell.strip())
    return "'" + cell if runs else cell
