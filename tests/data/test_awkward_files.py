"""Joined files, marks on labels, folders, and the flags that say how a file is written."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.helpers import REVIEWS, read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.input import limits
from tfgcnn.data.labels.hints import doubts
from tfgcnn.data.loading import scan_corpus, scan_rows
from tfgcnn.data.sources import read_options
from tfgcnn.data.unlabelled import open_texts
from tfgcnn.settings.data_flags import DataConfig

ROWS = [(f"film {n} was fine{', I say' * (n % 3)}", ("pos", "neg")[n % 2]) for n in range(12)]


def each(form, rows=ROWS):
    return "".join(form.format(*row) + "\n" for row in rows)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_bytes(content.encode())


def texts(path, remembered=None):
    found = []
    with open_texts(path, read_options(DataConfig(), remembered, labelled=False)) as source:
        source.in_blocks(lambda block: found.extend(row.text for row in block))
    return found


CSV = "text,label\n" + each('"{}",{}')


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (CSV, '"Label","Text"\n' + each('{1},"{0}"')),
        (CSV, "sentiment,review\n" + each('{1},"{0}"')),
        ("text\tlabel\n" + each("{}\t{}"), "label\ttext\n" + each("{1}\t{0}")),
        (each('"{}",{}'),) * 2,
        (each("__label__{1} {0}"),) * 2,
        (each('{{"text": "{}", "label": "{}"}}'),) * 2,
    ],
    ids=range(6),
)
def test_joined_files(first, second):
    assert read_pairs("a.txt", f"\ufeff{first}\ufeff{second}{first}") == ROWS * 3
    assert texts("a.txt") == [text for text, _ in ROWS] * 3


@pytest.mark.parametrize(
    "form", ["__label__{1}", "['{1}']", "{{{1}}}", "\u200e{1}\u200b", "b'{1}'"]
)
def test_marks_are_taken_off_labels_and_reported(form):
    assert read_pairs("a.csv", "text,label\n" + each('"{0}",' + form)) == ROWS
    assert "off the label in 12 rows" in scanned("a.csv").warnings[0]


def test_nulls_are_no_labels_and_real_names_stay():
    kept = ["[removed]", "None", "C#", "a\u200cb"]
    content = "text,label\n" + each("a text,{}", [[x] for x in ["\\N", "NULL", "[]", *kept]])
    assert [label for _, label in read_pairs("a.csv", content)] == kept
    assert scanned("a.csv").skipped == 3
    assert "'None' is read as a label, in 1 row" in doubts(scanned("a.csv"))[0]


@pytest.mark.parametrize("label", ["[pos]", "pos;", "'pos'"])
def test_labels_that_differ_only_by_marks_get_a_warning(label):
    assert not doubts(scanned("a.csv", CSV + "a text,pos+\n"))
    [warning] = doubts(scanned("a.csv", CSV + f"a text,{label}\n"))
    assert f"{label!r} and 'pos' are read as two labels" in warning


@pytest.mark.parametrize(
    "content",
    [
        "__label__a, __label__b one\n",
        "__label__a,__label__b one\n",
        "text,label\none,__label__a __label__b\n",
        'text,label\none,"{a,b}"\n',
    ],
)
def test_several_marked_labels(content):
    write({"a.txt": content})
    data = scan_rows("a.txt", "train", DataConfig(), target_type="multi_label")
    assert data.label_counts == {"a": 1, "b": 1}


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize("form", ["{}@{}", "{1}::{0}", "class__{1} {0}", "{1},'{0}'"])
def test_a_refusal_gives_the_flag_that_reads_the_file_and_the_run_remembers_it(name, form):
    with pytest.raises(UserError) as refusal:
        scanned(name, each(form))
    flag, value = shlex.split(str(refusal.value).rpartition(" --")[2])[0].split("=")
    assert read_pairs(name, **{flag: value}) == ROWS
    remembered = scanned(name, **{flag: value}).detected.to_remember
    assert read_pairs("b.csv", CSV, **{flag: value}) == ROWS
    for other in name, "b.csv":
        rows = scan_rows(other, "test", DataConfig(), remembered).rows()
        assert [(row.text, row.label) for row in rows] == ROWS
    write({"c.txt": "write to me@home\nor to you@work\n"})
    assert texts("c.txt", remembered) == ["write to me@home", "or to you@work"]


def test_a_sentences_full_stop_is_not_offered_as_the_delimiter():
    with pytest.raises(UserError, match=r"Try --delimiter=@$"):
        scanned("a.txt", each("{} .@{}"))


def test_a_typed_tab_and_no_quotes():
    content = 'text\tlabel\n"a\t1\nb"\t0\n'
    assert read_pairs("a.csv", content, delimiter="\\t", quote="none") == [('"a', "1"), ('b"', "0")]
    assert read_pairs("a.csv", quote='"') == [("a\t1\nb", "0")]


def test_a_refusal_offers_columns():
    with pytest.raises(
        UserError, match=r"Try --text_column=s1 --label_column=label.*--pair_column=s2"
    ):
        scanned("a.tsv", "s1\ts2\tlabel\n" + each("{0}\t{0}\t{1}"))


@pytest.mark.parametrize(
    "content",
    [
        "% Note\n@RELATION r\n@attribute 'the text' string\n@attribute class {pos,neg}\n@data\n"
        + each("'{}', {}"),
        "# Films\n\n| text | label |\n|:--|--:|\n" + each("| {} | {} |"),
    ],
    ids=["arff", "markdown"],
)
def test_other_tables(content):
    assert read_pairs("a.txt", content) == ROWS
    with pytest.raises(UserError, match=r"a.txt, row 1\d: "):
        scanned("a.txt", content + "a stray line\n")


def test_texts_and_labels_line_for_line():
    write(
        {"d/train_text.txt": each("{0}"), "d/train_labels.txt": each("{1}"), "d/mapping.txt": "x"}
    )
    assert read_pairs("d") == read_pairs("d/train_*") == ROWS
    write({"d/train_labels.txt": "pos\n"})
    with pytest.raises(UserError, match=r"12 lines, but d/train_labels\.txt has 1"):
        scanned("d")


def test_a_file_of_labels_with_an_unusual_name_is_no_class(capsys):
    write({"d/data.txt": each("{0}"), "d/data.out": each("{1}")})
    assert read_pairs("d") == ROWS
    write({"d/data.out": "hi\n" * 5})
    assert scanned("d").label_counts == {"out": 5, "txt": 12}


def test_backups_and_unlabelled_texts_are_left_out(capsys):
    write({"d/a.csv": CSV, "d/a.csv~": CSV, "d/a.csv.bak": CSV})
    assert read_pairs("d") == read_pairs("d/*") == read_pairs("d/*~") == ROWS
    write({f"e/{name}/1.txt": "A film" for name in ("pos", "neg", "unsup")})
    assert list(scanned("e").label_counts) == ["neg", "pos"]
    assert "left out 1 file (unsup/1.txt)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\nb\rc\nd\re", ["a", "b\rc", "d\re"]),
        ("a\rb\r", ["a", "b"]),
        ("a\r" * 20 + "\n", ["a"] * 20),
    ],
)
def test_a_stray_carriage_return_ends_no_line(content, expected):
    write({"a.txt": content})
    assert texts("a.txt") == expected


@pytest.mark.parametrize("piped", [False, True])
def test_standard_input_has_the_header_that_the_file_has(monkeypatch, piped):
    write({"a.csv": (content := "id,ticket\n1,a warm film\n2,far too long\n")})
    ours, theirs = os.pipe()
    os.write(theirs, content.encode())
    os.close(theirs)
    with os.fdopen(ours) as pipe, Path("a.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", pipe if piped else file)
        assert texts("-") == texts("a.csv") == ["a warm film", "far too long"]


@pytest.mark.parametrize("path", ["./a.txt", ".//a.txt", "./a*", os.fsdecode(b"caf\xe9/\xff.txt")])
def test_any_path_to_a_file(path):
    write({path.replace("*", ".txt"): CSV})
    assert scan_corpus(path, "train", DataConfig()).size == 13
    assert read_pairs(path) == ROWS


def test_too_many_columns(monkeypatch):
    monkeypatch.setattr(limits, "COLUMNS", 5)
    keyed = "".join(json.dumps({"text": t, "label": x, t: 1}) + "\n" for t, x in REVIEWS)
    for name, content in ("a.jsonl", keyed), ("a.csv", "text,label,a,b,c,d,e\n"):
        with pytest.raises(UserError, match=r"row \d: there are over 5 columns"):
            scanned(name, content)
