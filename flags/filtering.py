"""The `filter` command, into a folder or into one file."""

import itertools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

import tfgcnn
from tfgcnn.api.filtering import SCORE, Rule, scorer
from tfgcnn.api.run import model_of_run, shards_for
from tfgcnn.base.log import counted, logger
from tfgcnn.base.spool import open_spool
from tfgcnn.data.unlabelled import InputRow
from tfgcnn.data.writing.tables import Column
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.command_flags import EVERY_COLUMN

from .answering import each_block, open_input
from .predictions import is_json, open_results
from .result_formats import ResultFormat
from .streams import show_json

_EXAMPLES = 5
_UNITS = {"bits_per_byte": "bits per byte", "bits_over_baseline": "bits per byte over the baseline"}
# Calls its argument with each block of rows and their scores.
Blocks = Callable[[Callable[[list[InputRow], np.ndarray], None]], None]
# Takes a block's rows, their scores, and which of them are kept.
WriteKept = Callable[[Sequence[InputRow], np.ndarray, np.ndarray], None]


def filter_shards(
    run: tfgcnn.Run,
    baseline: tfgcnn.Run | None,
    rule: Rule,
    output: str,
    input: str = "-",
    json: bool = False,
    escape_formulas: bool | None = None,  # A record gains only a number.
    workers: int | None = None,
    **data_flags: Any,
) -> None:
    shards = shards_for(run, input, output, workers, data_flags, baseline)
    counts = shards.filter(model_of_run(run), model_of_run(baseline) if baseline else None, rule)
    if json:
        show_json(counts)


def filter_rows(
    load: Callable[[], tfgcnn.Run],
    baseline: Callable[[], tfgcnn.Run] | None,
    record: RunRecord,
    rule: Rule,
    input: str = "-",
    output: str = "-",
    json: bool = False,
    escape_formulas: bool | None = None,
    workers: int | None = None,
    **data_flags: Any,
) -> None:
    if record.config.choice.task == "lm":
        field = "bits_over_baseline" if baseline else "bits_per_byte"
        column = Column(field, itemgetter(field), float, "{:.6f}".format)
    else:
        column = Column(SCORE, itemgetter(SCORE), float, repr)
    form = ResultFormat([column], lambda result: [], echoes=True)
    columns = EVERY_COLUMN if is_json(output, json) else None
    with (
        open_input(load, record, input, data_flags, keep_lines=True) as source,
        open_results(output, source, form, json, escape_formulas, columns) as write,
    ):
        score = scorer(model_of_run(load()), model_of_run(baseline()) if baseline else None, rule)

        def blocks(use: Callable[[list[InputRow], np.ndarray], None]) -> None:
            each_block(load(), source, workers, lambda rows: score([x.texts for x in rows]), use)

        def write_kept(rows: Sequence[InputRow], scores: np.ndarray, kept: np.ndarray) -> None:
            results = [{column.name: value} for value in scores[kept].tolist()]
            write(list(itertools.compress(rows, kept)), results)

        if rule.threshold is None:
            notes = _keep_share(blocks, write_kept, rule, column.name)
        else:
            notes = _keep_by_threshold(blocks, write_kept, rule)
    for note in notes:
        logger.info(note)


def _keep_by_threshold(blocks: Blocks, write: WriteKept, rule: Rule) -> list[str]:
    """Returns notes for the user."""
    counts = np.zeros(3, int)

    def use(rows: list[InputRow], scores: np.ndarray) -> None:
        write(rows, scores, kept := rule.kept(scores))
        counts[:] += len(rows), np.isnan(scores).sum(), kept.sum()

    blocks(use)
    read, blank, kept = counts.tolist()
    return _summary(read, blank, kept, f", those with a score of at least {rule.threshold:g}")


def _keep_share(blocks: Blocks, write: WriteKept, rule: Rule, field: str) -> list[str]:
    """The rows wait on disk until all are scored, so memory holds only the scores."""
    parts = [np.zeros(0)]
    with open_spool() as spool:

        def use(rows: list[InputRow], scores: np.ndarray) -> None:
            parts.append(scores)
            spool.add(rows)

        blocks(use)
        kept = rule.kept(values := np.concatenate(parts))
        dropped = np.flatnonzero(~kept & ~np.isnan(values))
        dropped = dropped[np.argsort(-rule.sign * values[dropped], kind="stable")]
        picks = np.linspace(0, len(dropped) - 1, min(_EXAMPLES, len(dropped))).astype(int)
        shown, start = dropped[picks].tolist(), 0
        examples: dict[int, InputRow] = {}
        for rows in spool:
            end = start + len(rows)
            examples |= {n: rows[n - start] for n in shown if start <= n < end}
            write(rows, values[start:end], kept[start:end])
            start = end
    if not kept.any():
        limit = ""
    elif field in _UNITS:
        limit = f", those of up to {values[kept].max():.2f} {_UNITS[field]}"
    else:
        limit = f", those with a score of at least {values[kept].min():.6g}"
    notes = _summary(len(values), int(np.isnan(values).sum()), int(kept.sum()), limit)
    if len(dropped):
        notes.append(f"Dropped {len(dropped):,}. From the closest to the least alike:")
    for n in shown:
        notes.append(f"{values[n]:6.2f}  line {examples[n].number:,}: {examples[n].texts[0][:80]}")
    return notes


def _summary(read: int, blank: int, kept: int, limit: str) -> list[str]:
    left_out = [f"Left out {counted(blank, 'blank line')}."] if blank else []
    return [*left_out, f"Kept {kept:,} of {counted(read - blank, 'line')}{limit}."]
