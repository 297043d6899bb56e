"""The `filter` command. Rows wait on disk until all are scored, so memory holds only the scores."""

import contextlib
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import IO, Any

import numpy as np

import tfgcnn
from tfgcnn.api.filtering import costs, lowest
from tfgcnn.base import files
from tfgcnn.base.log import counted, logger, printable
from tfgcnn.data.unlabelled import InputRow
from tfgcnn.data.writing import Column
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.command_flags import EVERY_COLUMN, KEEP

from .answering import open_input
from .predictions import is_json, open_results
from .result_formats import ResultFormat

_EXAMPLES = 5


def filter_rows(
    load: Callable[[], tfgcnn.Run],
    baseline: Callable[[], tfgcnn.Run] | None,
    record: RunRecord,
    keep: float = KEEP,
    input: str = "-",
    output: str = "-",
    json: bool = False,
    escape_formulas: bool | None = None,
    **data_flags: Any,
) -> None:
    field = "bits_over_baseline" if baseline else "bits_per_byte"
    as_json, on_terminal = is_json(output, json), output == "-" and sys.stdout.isatty()
    form = ResultFormat(
        [Column(field, itemgetter(field), float, "{:.6f}".format)],
        lambda result: [printable(result["text"]) if on_terminal else result["text"]],
    )
    with open_input(load, record, input, data_flags) as source, _spool() as spool:
        source.parquet = None  # Its columns keep their types only if every row is written.
        columns, blocks = EVERY_COLUMN if as_json else None, [np.zeros(0, np.float32)]

        def score(rows: list[InputRow]) -> None:
            blocks.append(
                costs(load(), baseline() if baseline else None, [x.texts[0] for x in rows])
            )
            try:
                pickle.dump(rows, spool)
                spool.flush()
            except OSError as error:
                raise files.WriteError("the temporary folder (TMPDIR)", error) from None

        with open_results(output, source, form, json, escape_formulas, columns) as write:
            source.in_blocks(score)
            kept = lowest(values := np.concatenate(blocks), keep)
            dropped = np.flatnonzero(~kept)[np.argsort(values[~kept], kind="stable")]
            picks = np.linspace(0, len(dropped) - 1, min(_EXAMPLES, len(dropped))).astype(int)
            examples: dict[int, InputRow | None] = dict.fromkeys(dropped[picks].tolist())
            for block in _read_again(spool, len(blocks) - 1):
                examples |= {n: row for n, row in block.items() if n in examples}
                chosen = {n: row for n, row in block.items() if kept[n]}
                results = [{field: float(values[n])} for n in chosen]
                texts = [{} if as_json else {"text": row.text} for row in chosen.values()]
                write([*chosen.values()], [a | b for a, b in zip(results, texts, strict=True)])
    unit = f"bits per byte{' over the baseline' if baseline else ''}"
    limit = f", those of up to {values[kept].max():.2f} {unit}" if len(values) else ""
    logger.info(f"Kept {kept.sum():,} of {counted(len(values), 'line')}{limit}.")
    if len(dropped):
        logger.info(f"Dropped {len(dropped):,}. From the closest to the least alike:")
    for number, row in examples.items():
        assert row is not None
        logger.info(f"{values[number]:6.2f}  line {row.number:,}: {row.texts[0][:80]}")


@contextlib.contextmanager
def _spool() -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        try:
            yield file
        finally:
            with contextlib.suppress(OSError):  # On a full disk, closing repeats the failed write.
                file.close()


def _read_again(spool: IO[bytes], blocks: int) -> Iterator[dict[int, InputRow]]:
    """Each block's rows, by their places among all."""
    spool.seek(0)
    start = 0
    for _ in range(blocks):
        yield dict(enumerate(rows := pickle.load(spool), start))
        start += len(rows)
