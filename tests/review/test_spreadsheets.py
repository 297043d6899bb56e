"""A table that we wrote reads back the same, whether or not a spreadsheet saved it in between."""

import csv
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from flags.predictions import open_results
from flags.result_formats import ResultFormat
from tests.helpers import make_rows, read_pairs, write_csv
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.unlabelled import open_texts
from tfgcnn.data.writing.formulas import escaped, is_at_risk, unescaped
from tfgcnn.data.writing.tables import Column

CODES = ["007", "01", "1", "1.1", "1.10", "1e5", "1-2", "TRUE", "'01", "=A1", "#N/A"]
ROWS = [(f"{text} {n}", CODES[n % len(CODES)]) for n, (text, _) in enumerate(make_rows(44))]
ROWS += [("0042", "007"), ("'=1+1", "01"), ("a\x07 _x0041_ b\r\nc", "1")]
CHANGED = [
    *("007", "1.10", "1.", ".5", "+5", "-0", "1e5", "1E-5", "123456789012", "0.1234567890123456"),
    *(
        "1,000",
        "1,5",
        "50%",
        "$5",
        "(5)",
        " 5",
        "1 1/2",
        "１２",
        "1-2",
        "1/2",
        "2026-01-02",
        "3.4.5",
    ),
    *("12:30", "1 PM", "2026-01-02T10:00", "MARCH1", "Sept 2", "2-Jan", "true", "FALSE", "#N/A"),
]


def cells_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def as_a_spreadsheet_saves(cell):
    try:
        return f"{float(cell):g}"
    except ValueError:
        return {"1-2": "02-Jan"}.get(cell, cell)


def test_what_a_spreadsheet_would_change_is_known():
    assert [cell for cell in CHANGED if not is_at_risk(cell)] == []
    safe = ["", "0", "7", "-3.5", "1.1", "12345678901", "may", "2 teas", "A1", "v1.10", "e5", "..."]
    assert list(filter(is_at_risk, safe)) == []


@given(st.text("'=+-@ 01.a"))
def test_escaping_can_be_undone(cell):
    assert unescaped(escaped(cell)) == unescaped(safe := escaped(cell, is_at_risk)) == cell
    assert not is_at_risk(safe)


@pytest.mark.parametrize("deleted", [0, 1, 2])
def test_an_audit_survives_a_spreadsheet_and_the_loss_of_its_first_columns(deleted):
    tfgcnn.audit(write_csv(Path("a.csv"), ROWS), output="audit.csv")
    saved = [list(map(as_a_spreadsheet_saves, row[deleted:])) for row in cells_of("audit.csv")]
    write_csv(Path("saved.csv"), saved[1:], saved[0])
    assert sorted(read_pairs("saved.csv")) == sorted(read_pairs("a.csv"))


def test_a_csv_that_is_saved_as_a_workbook_loses_its_marks_too():
    tfgcnn.audit(write_csv(Path("a.csv"), ROWS[:-1]), output="audit.csv")
    book = openpyxl.Workbook()
    for row in cells_of("audit.csv"):
        book.active.append(row)
    book.save("saved.xlsx")
    assert sorted(read_pairs("saved.xlsx")) == sorted(read_pairs("a.csv"))


def test_a_workbook_has_text_cells_even_where_a_label_is_yet_to_be_typed(run):
    tfgcnn.audit(write_csv(Path("a.csv"), ROWS), output="audit.xlsx")
    assert sorted(read_pairs("audit.xlsx")) == sorted(read_pairs("a.csv"))
    labels = [row[-1] for row in openpyxl.load_workbook("audit.xlsx").active.iter_rows(min_row=2)]
    assert {(cell.data_type, cell.number_format) for cell in labels} == {("s", "@")}
    assert {"007", "=A1"} <= {cell.value for cell in labels}
    run.suggest(["a new text"], output="next.xlsx")
    empty = openpyxl.load_workbook("next.xlsx").active["E2"]
    assert (empty.value, empty.number_format) == (None, "@")


def test_what_a_workbook_cannot_hold_is_refused(run, monkeypatch):
    with pytest.raises(tfgcnn.UserError, match="row 2: Excel holds at most 32,767 characters"):
        run.suggest(["a" * 32_768], output="next.xlsx")
    monkeypatch.setattr("tfgcnn.data.writing.excel._MOST_ROWS", 2)
    with pytest.raises(tfgcnn.UserError, match="at most 2 rows"):
        run.suggest(["one text", "another"], output="next.xlsx")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx"])
def test_predictions_read_back_without_their_marks(output):
    write_csv(Path("in.csv"), rows := [("=1 a", "007"), ("'=1 b", "-x"), ("'007", "007")])
    form = ResultFormat([Column("predicted_label", str)], list, ["007", "-x"])
    with (
        open_texts("in.csv", ReadOptions(roles=("text",))) as source,
        open_results(output, source, form, False) as write,
    ):
        source.in_blocks(lambda block: write(block, [row.cells[1] for row in block]))
    assert read_pairs(output) == read_pairs(output, label_column="predicted_label") == rows
    if output == "out.csv":
        assert cells_of(output)[1] == ["'=1 a", "'007", "'007"]
