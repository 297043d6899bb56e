"""The `filter` command. Rows wait on disk until all are scored, so memory holds only the scores."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

import tfgcnn
from tfgcnn.api.filtering import costs, lowest
from tfgcnn.base.log import counted, logger
from tfgcnn.base.spool import open_spool
from tfgcnn.data.unlabelled import InputRow
from tfgcnn.data.writing.tables import Column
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
    column = Column(field, itemgetter(field), float, "{:.6f}".format)
    form = ResultFormat([column], lambda result: [], echoes=True)
    columns, blocks = EVERY_COLUMN if is_json(output, json) else None, [np.zeros(0, np.float32)]
    with (
        open_input(load, record, input, data_flags, keep_lines=True) as source,
        open_spool() as spool,
        open_results(output, source, form, json, escape_formulas, columns) as write,
    ):

        def score(rows: list[InputRow]) -> None:
            texts = [row.texts[0] for row in rows]
            blocks.append(costs(load(), baseline() if baseline else None, texts))
            spool.add(rows)

        source.in_blocks(score)
        kept = lowest(values := np.concatenate(blocks), keep)
        dropped = np.flatnonzero(~kept & ~np.isnan(values))
        dropped = dropped[np.argsort(values[dropped], kind="stable")]
        picks = np.linspace(0, len(dropped) - 1, min(_EXAMPLES, len(dropped))).astype(int)
        shown, start = dropped[picks].tolist(), 0
        examples: dict[int, InputRow] = {}
        for rows in spool:
            block, start = dict(enumerate(rows, start)), start + len(rows)
            examples |= {n: block[n] for n in shown if n in block}
            chosen = {n: row for n, row in block.items() if kept[n]}
            write([*chosen.values()], [{field: float(values[n])} for n in chosen])
    if blank := int(np.isnan(values).sum()):
        logger.info(f"Left out {counted(blank, 'blank line')}.")
    unit = f"bits per byte{' over the baseline' if baseline else ''}"
    limit = f", those of up to {values[kept].max():.2f} {unit}" if kept.any() else ""
    logger.info(f"Kept {kept.sum():,} of {counted(len(values) - blank, 'line')}{limit}.")
    if len(dropped):
        logger.info(f"Dropped {len(dropped):,}. From the closest to the least alike:")
    for n in shown:
        logger.info(f"{values[n]:6.2f}  line {examples[n].number:,}: {examples[n].texts[0][:80]}")
