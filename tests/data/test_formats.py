"""JSON, Excel, Parquet, fastText, folders, shards and rows in memory."""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.helpers import REVIEWS, read_pairs, scanned, write_csv
from tfgcnn import UserError
from tfgcnn.data.formats import readers
from tfgcnn.data.formats.table import Table
from tfgcnn.data.input import limits, lines

RECORDS = [{"id": n, "text": text, "label": label} for n, (text, label) in enumerate(REVIEWS)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.jsonl", JSON_LINES + "\n \n", "jsonl"),
        ("a.txt", JSON_LINES, "jsonl"),
        ("a.json", "".join(json.dumps(row) + "\n" for row in REVIEWS), "jsonl"),
        ("a.json", json.dumps(RECORDS), "json"),
        ("a.data", json.dumps(RECORDS, indent=2, ensure_ascii=False), "json"),
        ("a.json", json.dumps([{"data": {"said": t}, "label": x} for t, x in REVIEWS]), "json"),
        ("a.txt", "".join(f"__label__{label} {text}\n\n" for text, label in REVIEWS), "fasttext"),
        ("a.train", "".join(f"{text}\t__label__{x}\r\n" for text, x in REVIEWS), "fasttext"),
    ],
)
def test_text_formats(name, content, kind, packed):
    assert read_pairs(name, gzip.compress(content.encode()) if packed else content) == REVIEWS
    assert (scanned(name).detected.format, scanned(name).skipped) == (kind, 0)


def test_a_json_array_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", 7)
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 200)
    assert read_pairs("a.json", json.dumps(RECORDS * 9)) == REVIEWS * 9


@pytest.mark.parametrize("block", [3, 1 << 16])
def test_a_json_array_as_python_writes_it_or_with_a_comma_left_at_its_end(monkeypatch, block):
    monkeypatch.setattr(lines, "_BLOCK", block)
    texts = ['NaN "NaN" \\', "Infinity 👍", "N ,]"]
    rows = [{"text": t, "label": 10**30, "x": float("nan"), "y": -float("inf")} for t in texts]
    for content in json.dumps(rows), json.dumps(rows)[:-1] + ",\n   ]":
        assert read_pairs("a.json", content) == [(text, str(10**30)) for text in texts]


@pytest.mark.parametrize("block", [3, 1 << 16])
@pytest.mark.parametrize("written", ["a\tb\nc", r"cut \ud83d", r"\ude00 cut", r"\ud83d\u0041"])
def test_a_json_array_keeps_raw_tabs_and_half_an_emoji(monkeypatch, block, written):
    monkeypatch.setattr(lines, "_BLOCK", block)
    content = f'[\n\t{{"text": "{written}", "label": "a"}}\n]'
    assert read_pairs("a.json", content) == [(json.loads(f'"{written}"', strict=False), "a")]


def test_a_new_format_is_one_row_of_the_table(monkeypatch):
    def read(source, options):
        rows = [(1, [Path(source.name).read_text()[4:], "a"])]
        return Table(source.name, "toy", None, ["text", "label"], [], lambda: iter(rows))

    toy = readers.Reader((".toy",), b"TOY!", read)
    monkeypatch.setattr(readers, "READERS", (toy, *readers.READERS))
    assert read_pairs("d/sub/a.toy", "TOY!one") == read_pairs("d") == [("one", "a")]


def test_typed_values_become_text():
    labels = [1, 1.0, True, "007", 2.5, ["one"], [], None, float("nan")]
    rows = [{"text": f"t{number}", "label": label} for number, label in enumerate(labels)]
    found = read_pairs("a.json", json.dumps(rows))
    assert [label for _, label in found] == ["1", "1", "true", "007", "2.5", "one"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def test_excel():
    rows = [["Reviews"], [], [None, "Text", "Label"], *([None, *row] for row in REVIEWS)]
    rows += [[], [None, "a_x000D_b", 1.0], [None, "lost", "#N/A"], [None, 2024, "007"]]
    path = workbook(Notes=[["About this file"]], Data=rows)
    assert read_pairs(path) == [*REVIEWS, ("a\rb", "1"), ("2024", "007")]
    assert "1 row with no label (row 12)" in " ".join(scanned(path).warnings)
    assert "sheet 'Data'" in scanned(path).detected.notes[0]
    assert read_pairs(workbook(Data=REVIEWS)) == REVIEWS
    with pytest.raises(UserError, match="which sheet has the data: 'Train', 'Test'"):
        read_pairs(workbook(Train=rows, Test=rows))


def test_parquet():
    frame = pd.DataFrame(
        {"body": ["a b", None, "c d"], "class": [1.0, 2.0, 3.0], "x": [[1, 2]] * 3}
    )
    frame.to_parquet("a.parquet", row_group_size=2)
    assert read_pairs("a.parquet") == [("a b", "1"), ("c d", "3")]
    with pytest.raises(UserError, match=r"row 1: the label is \[1, 2\], not a single value"):
        read_pairs("a.parquet", label_column="x")


def test_damaged_binary_files_are_named():
    pd.DataFrame(RECORDS).to_parquet("a.parquet")
    for name, kind in (("a.parquet", "Parquet"), (workbook(Data=REVIEWS), "Excel")):
        with pytest.raises(UserError, match=f"{name} is a cut-off or damaged {kind} file"):
            read_pairs(name, Path(name).read_bytes()[:-99])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", JSON_LINES + '{"text": "cut', "row 7: not valid JSON"),
        ("a.json", json.dumps(RECORDS)[:-1], "row 6: not valid JSON.*cut off"),
        ("a.json", json.dumps(RECORDS)[:-9], "row 6: not valid JSON"),
        ("a.json", json.dumps(RECORDS) + "{}", "goes on after the end"),
        ("a.json", "[]", "is empty"),
        ("a.jsonl", '{"text": "a", "label": ["x", "y"]}', "row 1: the label is .*not a single"),
        ("a.jsonl", '{"a":' * 65 + "1" + "}" * 65, "row 1: it is nested over 64 levels"),
        ("a.json", "[" * 100_000, "nested over 64 levels"),
        ("a.txt", "__label__a x\n__label__a __label__b y\n", "row 2: the label is .*not a single"),
        ("a.txt", "Just some lines\nof text, with no label\nat all\n", "no column of labels"),
        (
            "a.gz",
            gzip.compress(JSON_LINES.encode() * 999, mtime=0)[:-20],
            "cut-off or damaged gzip",
        ),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_faults_are_named(name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_pairs(name, content)


def test_a_file_that_unpacks_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 10**6)
    for name, content in (("a.gz", gzip.compress(b"a,b\n" * 10**6)), ("a.xlsx", None)):
        with pytest.raises(UserError, match="over 200 times its size"):
            read_pairs(name, content)


def make_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def test_a_folder_a_class():
    make_files(
        {"d/pos/1.txt": "Good, very\nGood, too\n", "d/pos/2.txt": b"A fine caf\xe9", "d/urls": "x"}
    )
    make_files({"d/neg/old/3.txt.gz": gzip.compress(b"Bad"), "d/neg/.DS_Store": b"\0\0\0"})
    expected = [("Bad", "neg"), ("Good, very\nGood, too", "pos"), ("A fine café", "pos")]
    assert read_pairs("d") == read_pairs("d/*/**/*") == expected
    assert "Left out 1 file in no class's folder (urls)" in scanned("d").detected.notes[0]


@pytest.mark.parametrize("names", [("neg.txt", "pos.txt.gz"), ("reviews.neg", "reviews.pos")])
def test_a_file_a_class(names):
    make_files(
        {f"d/{names[0]}": "Bad, sad\nDull, long\n", f"d/{names[1]}": "Fun", "d/readme.txt": "x"}
    )
    assert read_pairs("d") == [("Bad, sad", "neg"), ("Dull, long", "neg"), ("Fun", "pos")]


def test_labels_in_the_names_of_folders_of_tables():
    pd.DataFrame(RECORDS).assign(lang=["en", "fr"] * 3).to_parquet(
        "spark", partition_cols=["label"]
    )
    assert sorted(read_pairs("spark")) == sorted(REVIEWS)
    make_files({"d/pos/a.csv": "text\nFun", "d/neg/a.csv": "text\nDull", "d/_committed_1": "{}"})
    assert read_pairs("d") == [("Dull", "neg"), ("Fun", "pos")]


def test_a_broken_link_among_shards_is_named():
    make_files({"d/a.jsonl": JSON_LINES})
    Path("d/b.jsonl").symlink_to("gone")
    with pytest.raises(UserError, match=r"b\.jsonl: no such file"):
        read_pairs("d")


def test_a_code_book_is_not_taken_for_the_data():
    codes = [["Category", "Description"], ["pos", "The writer liked it"]]
    path = workbook(Codes=codes, Data=[["Ticket", "Queue"], *REVIEWS])
    with pytest.raises(UserError, match="which sheet has the data"):
        read_pairs(path)
    assert read_pairs(path, text_column="ticket", label_column="queue") == REVIEWS


def test_polarity_files_in_windows_1252():
    make_files({"pos": b'well\x85 "good\r\nfine', "neg": b"bad, really\n"})
    assert read_pairs(None, positive_data_file="pos", negative_data_file="neg") == [
        ('well… "good', "positive"),
        ("fine", "positive"),
        ("bad, really", "negative"),
    ]


def test_shards_of_any_format_and_column_order():
    make_files({"d/sub/2.jsonl.gz": gzip.compress(JSON_LINES.encode()), "d/_SUCCESS": ""})
    write_csv(Path("d/1.csv"), [row[::-1] for row in REVIEWS], ("label", "text"))
    make_files({"d/0": "".join(f"{label}\t{text}\n" for text, label in REVIEWS), "d/3.csv": ""})
    assert read_pairs("d") == REVIEWS * 3
    assert read_pairs("d/[01]*") == REVIEWS * 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"d/train.jsonl": JSON_LINES, "d/test.jsonl": JSON_LINES}, "Give each its own flag"),
        ({"d/MyTraining.jsonl": JSON_LINES, "d/my_validation.json": "[]"}, "its own flag"),
        ({"d/train/pos/1.txt": "a", "d/test/pos/1.txt": "b"}, "Give each its own flag"),
        ({"d/a.jsonl": JSON_LINES, "d/notes.txt": "mine"}, "notes.txt has only texts"),
        ({"d/part-000.txt": "one", "d/part-001.txt": "two"}, "shards of texts with no labels"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(files, message):
    make_files(files)
    with pytest.raises(UserError, match=message):
        read_pairs("d")


@pytest.mark.parametrize(
    "data",
    [
        [("a", 1), ["b", "x"], (None, "x")],
        iter([{"text": "a", "label": 1}, {"Label": "x", "Text": "b", "other": 0}]),
        [("a", 1.0), ("b", "x"), ("c", float("nan"))],
        pd.DataFrame({"text": ["a", "b", None, "c"], "label": [1, "x", "x", pd.NA]}),
    ],
)
def test_rows_in_memory(data):
    assert read_pairs(data) == [("a", "1"), ("b", "x")]


@pytest.mark.parametrize(
    "data", [["ab"], [("a", "b", "c")], [(1, "a")], [("a", np.ones(2))], [{}], [], 3]
)
def test_misshapen_rows_in_memory_are_refused(data):
    with pytest.raises(UserError, match="train_data"):
        read_pairs(data)


def test_the_sample_is_the_rotten_tomatoes_rows(capsys):
    assert scanned(None).label_counts == {"negative": 4265, "positive": 4265}
    assert "--train_data" in capsys.readouterr().err
