"""The `embed` command's work: each record of the input in, and its vector out."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

import tfgcnn
from tfgcnn.api.run import embedded
from tfgcnn.base.log import counted, cut_note, logger
from tfgcnn.data.unlabelled import InputRow, OpenInput
from tfgcnn.data.writing.arrays import open_array
from tfgcnn.data.writing.protection import access_to
from tfgcnn.data.writing.tables import Column
from tfgcnn.runs.record import RunRecord

from .answering import open_input
from .predictions import is_json, open_results
from .result_formats import ResultFormat

_Write = Callable[[Sequence[InputRow], np.ndarray], None]
_VECTORS = ResultFormat([Column("vector", itemgetter("vector"), np.ndarray)], line=lambda _: [])


def embed_rows(
    load: Callable[[], tfgcnn.Run],
    record: RunRecord,
    input: str = "-",
    output: str = "-",
    **data_flags: Any,
) -> None:
    suffix, cuts = Path(output).suffix.lower(), []
    if not (suffix in (".npy", ".parquet") or is_json(output, output == "-")):
        raise tfgcnn.UserError(
            f"{output}: vectors are not written in that format.", "Use .npy, .parquet or .jsonl."
        )

    def embed_block(block: Sequence[InputRow]) -> None:
        vectors, truncated = embedded(load(), [row.texts for row in block])
        cuts.append((int(truncated.sum()), len(block)))
        write(block, vectors)

    opened = _open_array if suffix == ".npy" else _open_records
    with open_input(load, record, input, data_flags) as source, opened(output, source) as write:
        source.in_blocks(embed_block)
        if not cuts:  # An empty array still has its channels.
            embed_block([])
    cut, count = map(sum, zip(*cuts, strict=True))
    if suffix == ".npy":
        logger.info(f"Wrote {counted(count, 'vector')} to {output}.")
    if cut:
        logger.warning(cut_note(source.name, cut, count, record.config.text.max_length))


@contextlib.contextmanager
def _open_array(output: str, source: OpenInput) -> Iterator[_Write]:
    """A vector tells much of its text, so the file is no more open than the input."""
    with open_array(Path(output), np.float32, access_to([source.name])) as add:
        yield lambda _, vectors: add(vectors)


@contextlib.contextmanager
def _open_records(output: str, source: OpenInput) -> Iterator[_Write]:
    as_json = is_json(output, output == "-")
    with open_results(output, source, _VECTORS._replace(echoes=True), as_json) as write:
        yield lambda rows, vectors: write(rows, [{"vector": row} for row in vectors.tolist()])
