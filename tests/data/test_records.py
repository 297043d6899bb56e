"""Records in JSON: their original values, and the lists inside them."""

import json
import pickle

import pytest

from tfgcnn.data.formats.layouts import tables_at
from tfgcnn.data.formats.table import LeftOut, ReadOptions
from tfgcnn.data.unlabelled import table_in_memory

UNLABELLED = ReadOptions(roles=("text",))
RECORD = {"z": True, "text": "a fine film", "none": None, "in": {"n": [10**30, 1.5]}}
TASK = {"id": 1, "data": {"text": "a fine film"}, "annotations": [{"result": []}]}


@pytest.mark.parametrize("record", [RECORD, TASK])
def test_a_row_of_json_lines_keeps_its_record_and_its_line(tmp_path, record):
    line = " " + json.dumps(record, separators=(" ,", ":"))
    (tmp_path / "year=2020").mkdir()
    (tmp_path / "year=2020" / "a.jsonl").write_bytes(f"{line}\r\n\n{line}".encode())
    rows = [cells for _, cells in tables_at(str(tmp_path), UNLABELLED)[0].rows()]
    for cells in pickle.loads(pickle.dumps(rows)):
        assert "a fine film" in cells
        assert (json.dumps(cells.record), cells.line) == (json.dumps(record), line)
    assert len(rows) == 2


@pytest.mark.parametrize("value", [[RECORD], {"rows": [RECORD, RECORD]}, None])
def test_other_records_keep_their_value(tmp_path, value):
    (path := tmp_path / "a.json").write_text(json.dumps(value))
    table = tables_at(str(path), UNLABELLED)[0] if value else table_in_memory([RECORD], "texts")
    _, cells = next(table.rows())
    assert (json.dumps(cells.record), cells.line) == (json.dumps(RECORD), None)


def test_a_cell_that_is_left_out_pickles():
    cell = pickle.loads(pickle.dumps(LeftOut("marked ignore", "ignore")))
    assert (cell, cell.reason) == ("ignore", "marked ignore")
