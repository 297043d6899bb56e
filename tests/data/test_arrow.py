"""Arrow files, and Hugging Face's class names in Arrow and Parquet."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import REVIEWS, read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.formats.readers import file_table
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.input import limits

TEXTS, LABELS = map(list, zip(*REVIEWS, strict=True))
CLASSES = {"names": ["good", "bad"], "_type": "ClassLabel"}
LONG = "word " * 1000


def write(path, columns, features=None, compression=None):
    """A .feather is Arrow's file format, and an .arrow its stream format."""
    table = pa.table(columns)
    if features:
        about = json.dumps({"info": {"features": features}})
        table = table.replace_schema_metadata({"huggingface": about})
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    if path.endswith(".parquet"):
        pq.write_table(table, path)
        return path
    new = pa.ipc.new_file if path.endswith(".feather") else pa.ipc.new_stream
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(table, max_chunksize=1500)
    return path


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("path", ["a.arrow", "a.feather"])
def test_files_and_streams_are_read(path, compression):
    columns = {
        "text": pa.array(TEXTS * 400, pa.string_view()),
        "label": pa.array(LABELS * 400).dictionary_encode(),
        "more": [{"tags": ["a"], "n": None}] * 400 * len(TEXTS),
    }
    assert read_pairs(write(path, columns, compression=compression)) == REVIEWS * 400
    with pytest.raises(UserError, match=f"^{path} is a cut-off or damaged Arrow file"):
        read_pairs(path, Path(path).read_bytes()[:-99])


@pytest.mark.parametrize("path", ["a.arrow", "a.parquet"])
def test_a_class_has_its_name_and_minus_one_is_no_label(path):
    write(path, {"text": TEXTS[:4], "label": [1, -1, 0, None]}, {"label": CLASSES})
    assert read_pairs(path) == [(TEXTS[0], "bad"), (TEXTS[2], "good")]
    assert scanned(path).skipped == 2
    for number in (2, -2):
        write(path, {"text": TEXTS[:2], "label": [0, number]}, {"label": CLASSES})
        with pytest.raises(UserError, match=f"row 2: column 'label' has the class {number}"):
            read_pairs(path)


@pytest.mark.parametrize(
    ("feature", "values", "cells"),
    [
        ({"_type": "Sequence", "feature": CLASSES}, [[1, 0], []], ['["bad", "good"]', "[]"]),
        ({"_type": "List", "feature": CLASSES}, [[-1, 0], [-1]], ['["good"]', ""]),
        ([CLASSES], [[1], None], ['["bad"]', ""]),
        ({"is": CLASSES, "n": {"_type": "Value"}}, [{"is": 1, "n": 1}], ['{"is": "bad", "n": 1}']),
        ({"_type": "Sequence", "feature": {"is": CLASSES}}, [{"is": [0]}], ['{"is": ["good"]}']),
        ({"_type": "Value", "dtype": "int64"}, [-1, 0], ["-1", "0"]),
        (CLASSES, ["already", "named"], ["already", "named"]),
    ],
)
def test_classes_are_named_at_any_depth(feature, values, cells):
    table = file_table(write("a.parquet", {"x": values}, {"x": feature}), ReadOptions())
    assert [row[0] for row in table.sample] == cells


def test_a_folder_from_save_to_disk():
    for split in ("train", "test"):
        for number in range(2):
            columns = {"text": [TEXTS[number]], "label": [number]}
            write(f"d/{split}/data-0000{number}-of-00002.arrow", columns)
        write(f"d/{split}/cache-0123456789abcdef.arrow", {"indices": [1, 0]})
        Path(f"d/{split}/dataset_info.json").write_text(
            json.dumps({"features": {"label": CLASSES}})
        )
        Path(f"d/{split}/state.json").write_text('{"_data_files": []}')
    Path("d/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert read_pairs("d/train") == [(TEXTS[0], "good"), (TEXTS[1], "bad")]
    with pytest.raises(UserError, match="training and held-out data together"):
        read_pairs("d")


REPEATS = {
    "zstd": lambda: (pa.array([LONG] * 1000), "zstd"),
    "lz4": lambda: (np.zeros(10**6), "lz4"),
    "dictionary": lambda: (pa.array([LONG] * 1000).dictionary_encode(), None),
    "views": lambda: (pa.repeat(pa.scalar(LONG, pa.string_view()), 1000), "zstd"),
    "runs": lambda: (pa.RunEndEncodedArray.from_arrays([1000], [LONG]), None),
    "a list of nulls": lambda: (pa.ListArray.from_arrays([0, 10**7], pa.nulls(10**7)), None),
}


@pytest.mark.parametrize("kind", REPEATS)
def test_arrow_is_measured_as_it_unpacks(kind, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1 << 20)
    column, compression = REPEATS[kind]()
    if kind == "lz4":  # It cannot shrink anything much over 200 times.
        monkeypatch.setattr(limits, "UNPACKED_RATIO", 20)
    with pytest.raises(UserError, match=r"^a\.arrow unpacks to over"):
        file_table(write("a.arrow", {"x": column}, compression=compression), ReadOptions())
