"""Unlabelled texts for a teacher: the pool of --unlabelled_data, or the corpus of `pretrain`."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.formats.layouts import tables_at
from tfgcnn.data.formats.table import LeftOut, ReadOptions, is_path
from tfgcnn.data.scanning import NoUsableRows, ScannedData, scan
from tfgcnn.data.sources import Row, Source, choose_columns, read_options
from tfgcnn.data.unlabelled import table_in_memory
from tfgcnn.settings.data_flags import DataConfig

_FLAG = "unlabelled_data"


def scan_pool(data: Any, config: DataConfig, remembered: Mapping[str, str]) -> ScannedData:
    """The training data's column and syntax flags are only tried here.

    A file of plain lines often goes with a table of labelled rows.
    """
    typed = read_options(config, remembered, labelled=False)
    plain = DataConfig(encoding=config.encoding, data_dir=config.data_dir)
    options = read_options(plain, {**remembered, **typed.syntax, **typed.typed}, labelled=False)
    return scan_unlabelled(data, _FLAG, options, None if remembered else config.text_column)


def scan_unlabelled(
    data: Any, flag: str, options: ReadOptions, text_column: str | None = None
) -> ScannedData:
    """Reads a path, or texts in memory. Every row's label is 0.

    `text_column` holds only for a table of several columns.
    """
    name = str(data) if is_path(data) else flag
    tables = tables_at(name, options) if is_path(data) else [table_in_memory(data, flag)]
    if text_column and len(tables[0].header) > 1:
        options = dataclasses.replace(options, typed={"text": text_column})
    chosen, detected = choose_columns(name, tables, options)

    def rows() -> Iterator[Row]:
        for table, columns in zip(tables, chosen, strict=True):
            for number, cells in table.rows():
                is_header = isinstance(cells[0], LeftOut)
                text = (
                    cells[0]
                    if is_header
                    else columns.value("text", number, columns.without_nulls(cells))
                )
                yield Row(columns.source, number, text, 0.0)

    try:
        return scan(Source(name, rows, detected, "number"))
    except NoUsableRows:
        raise UserError(f"{name} has no texts.", f"Give {arg(flag)} one text per line.") from None
