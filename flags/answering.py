"""What `predict`, `score` and `filter` share: each record of the input in, and its result out."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import tfgcnn
from tfgcnn.api.arguments import data_settings
from tfgcnn.api.corpus import is_folder_job, working
from tfgcnn.api.run import model_of_run, shards_for
from tfgcnn.base.log import counted, logger
from tfgcnn.corpus.records import Fields
from tfgcnn.corpus.workers import all_cores
from tfgcnn.data.formats import tfds
from tfgcnn.data.input.opening import is_pipe
from tfgcnn.data.sources import Texts, read_options
from tfgcnn.data.unlabelled import InputRow, OpenInput, open_texts
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.command_flags import EVERY_COLUMN

from .predictions import Results, cell_escape, open_results
from .result_formats import ResultFormat
from .streams import show_json

Answer = Callable[[tfgcnn.Run, list[Any]], Results]


def stream_results(
    load: Callable[[], tfgcnn.Run],
    record: RunRecord,
    answer: Answer,
    form: ResultFormat,
    input: str = "-",
    output: str = "-",
    json: bool = False,
    escape_formulas: bool | None = None,
    keep_columns: str | None = None,
    workers: int | None = None,
    **data_flags: Any,
) -> str:
    """Returns the input's name. `load` gives the same run each time."""
    with (
        open_input(load, record, input, data_flags) as source,
        open_results(output, source, form, json, escape_formulas, keep_columns) as write,
    ):
        run = load()
        each_block(run, source, workers, lambda rows: answer(run, [x.text for x in rows]), write)
    return source.name


def each_block(
    run: tfgcnn.Run,
    source: OpenInput,
    count: int | None,
    work: Callable[[list[InputRow]], Any],
    use: Callable[[list[InputRow], Any], None],
) -> None:
    """Hands each block to `use`, in order, with what `work` made of it. A pipe's never waits."""
    with working(model_of_run(run), work, count or all_cores(), not source.is_pipe) as workers:

        def add(block: list[InputRow]) -> None:
            for done in workers.add(block):
                use(*done)

        source.in_blocks(add)
        for done in workers.rest():
            use(*done)


def writes_shards(flags: Mapping[str, Any]) -> bool:
    return is_folder_job(flags.get("input", "-"), flags.get("output", "-"))


def answer_shards(
    run: tfgcnn.Run,
    answer: Answer,
    form: ResultFormat,
    settings: Mapping[str, Any],
    output: str,
    input: str = "-",
    json: bool = False,
    escape_formulas: bool = True,
    keep_columns: str = EVERY_COLUMN,
    workers: int | None = None,
    **data_flags: Any,
) -> None:
    """`settings` are the command's own, as far as they change a result."""
    if keep_columns != EVERY_COLUMN:
        raise tfgcnn.UserError(
            "--keep_columns does not apply to a folder, whose records keep all.", "Leave it out."
        )

    def results(rows: list[Texts]) -> dict[int, Any]:
        return dict(enumerate(answer(run, [row if row[1:] else row[0] for row in rows])))

    fields = Fields(form.columns, escape=cell_escape(form) if escape_formulas else str)
    summary = shards_for(run, input, output, workers, data_flags).run(
        model_of_run(run), {**settings, "escape_formulas": escape_formulas}, fields, results
    )
    written, shards = counted(summary.pop("kept"), "result"), counted(summary["shards"], "shard")
    logger.info(f"Wrote {written}, in {shards} under {output}.")
    if json:
        show_json(summary)


def open_input(
    load: Callable[[], tfgcnn.Run],
    record: RunRecord,
    input: str,
    data_flags: dict[str, Any],
    keep_lines: bool = False,
) -> AbstractContextManager[OpenInput]:
    config = record.config
    settings = data_settings(record, **data_flags)
    options = read_options(settings, record.columns, config.target_type, labelled=False)
    if tfds.is_tfds(input):
        input = tfds.with_split(input, "test", settings.data_dir) or input
    # A file's faults come before the slow load. Opening a pipe waits for its first line, though.
    if input == "-" or is_pipe(input):
        load()
    return open_texts(input, options, keep_cr=config.text.tokens == "char", keep_lines=keep_lines)
