"""Parquet and Excel files: odd values, odd paths, and what they unpack to."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import MAIN, REVIEWS, read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.formats.readers import file_table
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.input import limits

TEXTS, LABELS = map(list, zip(*REVIEWS, strict=True))
ROWS = 2000
LONG = "word " * 1000
DELTA = {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}}


def parquet(columns, **options):
    pq.write_table(pa.table(columns), "a.parquet", compression="zstd", **options)
    return "a.parquet"


def excel(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def excel_of_xml(rows, strings=""):
    """Has the header text,label, and then these rows and shared strings."""
    with zipfile.ZipFile(excel([["text", "label"]])) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet, main = "xl/worksheets/sheet1.xml", openpyxl.xml.constants.SHEET_MAIN_NS
    header = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in ("text", "label"))
    parts[sheet] = (
        f'<worksheet xmlns="{main}"><sheetData><row>{header}</row>{rows}</sheetData></worksheet>'
    )
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{main}">{strings}</sst>'
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return "a.xlsx"


@pytest.mark.parametrize("name", ["try[1]/a[2]", os.fsdecode(b"caf\xe9/caf\xe9")])
def test_any_path_can_be_read(name):
    Path(name).parent.mkdir()
    for path in (parquet({"text": TEXTS, "label": LABELS}), excel([("text", "label"), *REVIEWS])):
        moved = Path(path).rename(name + Path(path).suffix)
        assert read_pairs(str(moved)) == REVIEWS
    assert read_pairs(str(moved.parent)) == REVIEWS * 2


FAR = pa.array([253402300800000, None], pa.timestamp("ms"))


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        (FAR, "10000-01-01T00:00:00.000"),
        (pa.array([-800_000, None], pa.date32()), "-221-09-04"),
        (pa.array([2**62, None], pa.duration("s")), f"{2**62} seconds"),
        (pa.array([0, None], pa.timestamp("ms", "No/Where")), "1970-01-01T00:00:00.000"),
        (pa.ListArray.from_arrays([0, 1, 2], FAR), '["10000-01-01T00:00:00.000"]'),
        (pa.StructArray.from_arrays([FAR], ["to"]), '{"to": "10000-01-01T00:00:00.000"}'),
    ],
)
def test_a_time_that_python_cannot_hold_is_written_out(column, cell):
    path = parquet({"text": TEXTS[:2], "label": ["a", "b"], "valid_to": column})
    assert read_pairs(path) == list(zip(TEXTS, "ab", strict=False))
    assert file_table(path, ReadOptions()).sample[0][2] == cell


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1 << 20)


REPEATS = {
    "dictionary": lambda: (pa.array([LONG] * ROWS), {}),
    "categories": lambda: (pa.array([LONG] * ROWS).dictionary_encode(), {}),
    "large strings": lambda: (pa.array([LONG] * ROWS, pa.large_string()), {}),
    "views": lambda: (pa.array([LONG] * ROWS, pa.string_view()), {}),
    "json": lambda: (pa.array([LONG] * ROWS, pa.json_()), {}),
    "after nulls": lambda: (pa.array([None] * 20_000 + [LONG] * ROWS), {}),
    "row groups": lambda: (pa.array([LONG * 9] * ROWS), {"row_group_size": 500}),
    "fixed width": lambda: (pa.array([LONG.encode()] * ROWS, pa.binary(len(LONG))), {}),
    "shared prefixes": lambda: (pa.array([LONG] * ROWS), DELTA),
    "compressed pages": lambda: (pa.array([LONG] * ROWS), {"use_dictionary": False}),
    "a run": lambda: (np.zeros(10**6, bool), {}),
    "nulls": lambda: (pa.nulls(10**6), {}),
    "a list": lambda: (pa.array([[LONG] * ROWS]), {}),
    "a list of numbers": lambda: (pa.array([np.zeros(10**6, np.int8)]), {}),
    "a struct": lambda: (pa.array([{"a": 1, "b": [[LONG]]}] * ROWS), {}),
    "a map": lambda: (pa.array([[("k", LONG)]] * ROWS, pa.map_(pa.string(), pa.string())), {}),
}


@pytest.mark.parametrize("kind", REPEATS)
def test_parquet_is_measured_as_it_unpacks(kind, low_limits):
    column, options = REPEATS[kind]()
    with pytest.raises(UserError, match=r"^a\.parquet unpacks to over"):
        file_table(parquet({"x": column}, **options), ReadOptions())
    if kind not in ("a list", "a list of numbers"):
        assert len(file_table(parquet({"x": column[:3]}, **options), ReadOptions()).sample) == 3


@pytest.mark.parametrize("item", [0, "word", {"a": None}])
def test_one_huge_row_is_refused(item, monkeypatch):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 1 << 20)
    with pytest.raises(UserError, match="has a row that unpacks to over 1 MB"):
        file_table(parquet({"x": [[]] * 99 + [[item] * 10**5]}), ReadOptions())
    with pytest.raises(UserError, match="has a row that unpacks to over 1 MB"):
        file_table(parquet({name: [[item] * 20_000] for name in "abcd"}), ReadOptions())


@pytest.mark.parametrize(
    "options", [{}, {"dictionary_pagesize_limit": 999}, {"row_group_size": 7000}, DELTA]
)
def test_varied_text_is_read_past_the_fixed_limit(options, low_limits):
    texts = [f"{value} and {value**2} more" for value in np.random.default_rng(0).random(30_000)]
    columns = {"x": texts, "label": ["a", "b"] * 15_000, "tags": [[text] for text in texts]}
    table = file_table(parquet(columns, **options), ReadOptions())
    assert [cells[0] for _, cells in table.rows()] == texts


def test_a_parquet_file_with_no_rows_is_read():
    path = parquet({"text": pa.array([], pa.string()), "x": pa.array([], pa.list_(pa.string()))})
    assert file_table(path, ReadOptions()).sample == []


SHARED = '<row><c t="s"><v>0</v></c><c><v>1</v></c></row>'


@pytest.mark.parametrize(
    ("rows", "strings"),
    [
        (SHARED * ROWS, f"<si><t>{LONG}</t></si>"),
        ("", "<si/>" * 10**5),
        (f"<row>{'<c/>' * 10**5}</row>", ""),
        ('<row r="999999"><c><v>1</v></c></row>', ""),
        ('<row r="999999"><c r="XFD999999"><v>1</v></c></row>', ""),
        ('<row r="999999"><c><f>A1</f></c></row>', ""),
    ],
    ids=["a shared string", "empty strings", "empty cells", "a far row", "a far cell", "a formula"],
)
def test_excel_is_measured_as_it_unpacks(rows, strings, low_limits):
    with pytest.raises(UserError, match=r"^a\.xlsx unpacks to over"):
        scanned(excel_of_xml(rows, strings))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_gigabytes_in_a_small_file_are_refused_under_a_memory_cap():
    text = pa.DictionaryArray.from_arrays(np.zeros(1100, np.int32), [LONG * 400])
    path = parquet({"text": text, "label": ["a", "b"] * 550}, store_schema=False)
    capped = ["sh", "-c", 'ulimit -v 2000000; exec "$@"', "sh", *MAIN]
    done = subprocess.run([*capped, "inspect", f"--train_data={path}"], capture_output=True)
    assert done.returncode == 1 and b"over 200 times its size" in done.stderr


@pytest.mark.parametrize(
    ("rows", "number"),
    [
        ([("text", "label"), *((text, "=1+1") for text in TEXTS)], 2),
        ([("text", "label"), *(("=B1", label) for label in LABELS)], 2),
        ([("text", "label"), *REVIEWS * 200, ("=A2", "=B2")], 200 * len(REVIEWS) + 2),
        ([("said", "verdict"), *((text, "=1+1") for text in TEXTS)], 2),
        ([("=1", "=2")] * 3, 1),
    ],
)
def test_a_formula_with_no_saved_value_is_named(rows, number):
    with pytest.raises(UserError, match=f"row {number}: a formula has no saved value.*save it"):
        scanned(excel(rows))


def test_other_formulas_do_no_harm():
    rows = [("text", "label", "size"), *((*row, "=LEN(A2)") for row in REVIEWS)]
    assert read_pairs(excel(rows)) == REVIEWS
    row = '<row><c t="s"><v>0</v></c><c t="str"><f>A1</f><v>{}</v></c></row>'
    data = scanned(excel_of_xml(row.format("good") + row.format(""), "<si><t>a b</t></si>"))
    assert (data.label_counts, data.skipped) == ({"good": 1}, 1)
