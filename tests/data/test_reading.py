import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import write_csv
from tfgcnn import UserError
from tfgcnn.config import DataConfig
from tfgcnn.data import sources
from tfgcnn.data.lines import line_blocks
from tfgcnn.data.survey import survey
from tfgcnn.data.table import Table


def pairs(source):
    return [(row.text, row.label) for row in survey(source).rows()]


def read(tmp_path, content, **flags):
    (tmp_path / "a.csv").write_bytes(content)
    return pairs(sources.from_csv("a.csv", DataConfig(**flags)))


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(1)


@given(
    st.lists(st.lists(st.text('a,"\r\n é\x85\u2028\x0c字'), min_size=2, max_size=2), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16"]),
    st.sampled_from([io.BytesIO, Trickle]),
)
def test_what_the_csv_module_writes_is_read_back_whole(rows, ending, encoding, stream):
    text = io.StringIO()
    csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows([["a", "b"], *rows])
    blocks = line_blocks(stream(text.getvalue().encode(encoding)), "a", encoding)
    assert [cells for _, cells in Table((line for b in blocks for line in b), "a")] == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings_are_found(tmp_path, encoding):
    rows = [("café… “good”", "007"), ("two\nlines", "NA")]
    write_csv(tmp_path / "a.csv", rows, encoding=encoding)
    assert pairs(sources.from_csv("a.csv", DataConfig())) == rows


@pytest.mark.parametrize(("text", "encoding"), [("很好的电影", "gbk"), ("хороший фильм", "cp1251")])
def test_other_scripts_are_not_misread_as_western(tmp_path, text, encoding):
    content = f"text,label\nfine,a\n{text},b\n".encode(encoding)
    with pytest.raises(UserError, match=r"a\.csv, line 3: not valid utf-8.*--encoding"):
        read(tmp_path, content)
    assert read(tmp_path, content, encoding=encoding)[1] == (text, "b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text,label\na,b\nc,d,e\n", "a.csv, row 3: 3 fields, but the header has 2. Put quotes"),
        (b'text,label\n"a\nb",c\nd\n', r"row 3 \(line 4\): 1 field, but"),
        (b'text,label\n"a,b\nc,d\n', "row 2: a quote is not closed"),
        (b'text,label\n"a" b,c\n', "row 2: a quote is not closed"),
        (b"text;label\na;b\n", "no column 'text'.*commas"),
        (b"text,text,label\na,b,c\n", "2 columns named 'text'"),
        (b"text,label\ncaf\xc3\xa9,a\nb\xff,b\n", "line 3: not valid utf-8"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        ("text,label\n".encode("utf-16-le"), "--encoding=utf-16-le"),
        (b"\n\n", "is empty"),
        (b"text,label\n", "no row with both"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_rows_without_text_or_label_are_reported(tmp_path, capsys):
    assert read(tmp_path, b" Label ,TEXT\na,one\nb, \n\n,two\nb,\n") == [("one", "a")]
    notes = capsys.readouterr().err
    assert "a.csv: skipped 2 rows with no text (row 3, 6)" in notes
    assert "a.csv: skipped 1 row with no label (row 5)" in notes


def test_a_long_field_is_read_and_the_csv_limit_is_left_alone(tmp_path):
    limit = csv.field_size_limit()
    assert read(tmp_path, b"text,label\n" + b"x" * 500_000 + b",a") == [("x" * 500_000, "a")]
    assert csv.field_size_limit() == limit


def test_polarity_files_in_windows_1252(tmp_path):
    (tmp_path / "pos").write_bytes(b'well\x85 "good\r\nfine')
    (tmp_path / "neg").write_bytes(b"bad, really\n")
    assert pairs(sources.from_polarity_files("pos", "neg", None)) == [
        ('well… "good', "positive"),
        ("fine", "positive"),
        ("bad, really", "negative"),
    ]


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
    assert pairs(sources.from_memory(data, "data", DataConfig())) == [("a", "1"), ("b", "x")]


@pytest.mark.parametrize(
    "data", [["ab"], [("a", "b", "c")], [(1, "a")], [("a", np.ones(2))], [{}], 3]
)
def test_misshapen_rows_in_memory_are_refused(data):
    with pytest.raises(UserError, match="data"):
        sources.from_memory(data, "data", DataConfig())


def test_the_sample_is_the_rotten_tomatoes_rows(capsys):
    assert survey(sources.sample()).label_counts == {"negative": 4265, "positive": 4265}
    assert "--train_data" in capsys.readouterr().err
