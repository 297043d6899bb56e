"""What `predict`, `score` and `filter` share: each record of the input in, and its result out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import tfgcnn
from tfgcnn.api.arguments import data_settings
from tfgcnn.data.formats import tfds
from tfgcnn.data.input.opening import is_pipe
from tfgcnn.data.sources import read_options
from tfgcnn.data.unlabelled import OpenInput, open_texts
from tfgcnn.runs.record import RunRecord

from .predictions import Results, open_results
from .result_formats import ResultFormat


def stream_results(
    load: Callable[[], tfgcnn.Run],
    record: RunRecord,
    answer: Callable[[tfgcnn.Run, list[Any]], Results],
    form: ResultFormat,
    input: str = "-",
    output: str = "-",
    json: bool = False,
    escape_formulas: bool | None = None,
    keep_columns: str | None = None,
    **data_flags: Any,
) -> str:
    """Returns the input's name. `load` gives the same run each time."""
    with (
        open_input(load, record, input, data_flags) as source,
        open_results(output, source, form, json, escape_formulas, keep_columns) as write,
    ):
        run = load()
        source.in_blocks(lambda block: write(block, answer(run, [one.text for one in block])))
    return source.name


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
