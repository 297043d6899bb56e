"""Writing a user's rows with columns of ours, as CSV, TSV or Parquet, and never over the input."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.data.formats import parquet
from tfgcnn.data.formats.exports import reviewed

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_SUFFIXES = (*_SEPARATORS, ".parquet")

# Takes some rows' own cells, and a result for each.
Write = Callable[[Sequence[Sequence[str]], Sequence[Any]], None]


class Column(NamedTuple):
    """A column that we add. `value` gives a result's, of that `kind` or None; `cell` spells it."""

    name: str
    value: Callable[[Any], Any]
    kind: type = str
    cell: Callable[[Any], str] = str

    def spelled(self, result: Any) -> str:
        return "" if (value := self.value(result)) is None else self.cell(value)


def joined_labels(separator: str, labels: list[str]) -> str:
    """A JSON list where a label holds the separator."""
    clashes = any(separator in label for label in labels)
    return json.dumps(labels, ensure_ascii=False) if clashes else separator.join(labels)


def free_names(
    added: Sequence[Column], taken: Iterable[object], reserved: Sequence[str] = ()
) -> list[str]:
    """The columns' names, all with a number at the end if the input has any, or a `reserved`."""
    tails, taken = (f"_{n}" * (n > 1) for n in itertools.count(1)), set(taken)
    names = [column.name for column in added]
    tail = next(x for x in tails if taken.isdisjoint(name + x for name in (*names, *reserved)))
    return [name + tail for name in names]


@contextlib.contextmanager
def open_table(
    output: str,
    header: Sequence[str],
    added: Sequence[Column],
    escape: Callable[[str], str],
    ours_first: bool = False,
    parquet_input: str | None = None,
) -> Iterator[Write]:
    """The columns of a `parquet_input`, whose rows are all written in order, keep their types."""

    def joined(theirs: Iterable[Any], ours: Iterable[Any]) -> list[Any]:
        return [*ours, *theirs] if ours_first else [*theirs, *ours]

    names = joined(header, free_names(added, header, reviewed.COLUMNS * ours_first))
    if not (separator := _SEPARATORS.get(Path(output).suffix.lower())):
        originals = parquet.in_slices(parquet_input) if parquet_input else None

        def columns(rows: Sequence[Sequence[str]], results: Sequence[Any]) -> list[Any]:
            own = (parquet.array([row[n] for row in rows], str) for n in range(len(header)))
            ours = (parquet.array(list(map(x.value, results)), x.kind) for x in added)
            return joined(originals(len(rows)) if originals else own, ours)

        with _open_bytes(output) as file, parquet.writer(file, names, columns([], [])) as add:
            yield lambda rows, results: add(columns(rows, results))
        return
    with open_text(output) as emit:

        def emit_rows(rows: Iterable[Sequence[str]]) -> None:
            text = io.StringIO()
            csv.writer(text, delimiter=separator).writerows(map(escape, row) for row in rows)
            emit(text.getvalue())

        emit("\ufeff")  # It makes Excel read the file as UTF-8.
        emit_rows([names])
        yield lambda rows, results: emit_rows(
            joined(cells, (column.spelled(result) for column in added))
            for cells, result in zip(rows, results, strict=True)
        )


@contextlib.contextmanager
def open_text(output: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that writes at once. `-` is standard output."""
    with _open_bytes(output) as file:
        stream = file if output == "-" else codecs.getwriter("utf-8")(file, "backslashreplace")

        def emit(text: str) -> None:
            stream.write(text)
            stream.flush()

        yield emit


def refuse_overwrite(output: str, inputs: Iterable[os.stat_result]) -> None:
    try:
        target = os.fstat(sys.stdout.fileno()) if output == "-" else Path(output).stat()
    except (OSError, ValueError):
        return
    if any(os.path.samestat(target, status) for status in inputs):
        name = "Standard output" if output == "-" else output
        raise UserError(f"{name} is the input file itself. Give --output another name.")


@contextlib.contextmanager
def _open_bytes(output: str) -> Iterator[IO[Any]]:
    """A regular file appears only when it is whole. Standard output takes text."""
    path = Path(output)
    try:
        if output == "-":
            yield sys.stdout
        else:
            target = path.resolve() if path.is_symlink() else path
            is_special = path.exists() and not path.is_file()
            with path.open("wb") if is_special else files.whole_file(target) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise files.WriteError("standard output" if output == "-" else output, error) from None
