"""Reading pairs, several labels, probabilities, numbers and translations."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import write_csv
from tfgcnn import UserError
from tfgcnn.data.columns.numbers import decimal_marks, number_in
from tfgcnn.data.labels.hints import doubts, other_target
from tfgcnn.data.loading import scan_rows
from tfgcnn.data.sources import read_options
from tfgcnn.data.unlabelled import open_texts
from tfgcnn.settings.data_flags import DataConfig

TEXTS = ["a fine day", "what a mess", "nothing here"]


def read(job, content, name="data.csv", remembered=None, **flags):
    if isinstance(content, str):
        Path(name).write_text(content, encoding="utf-8")
    data = name if isinstance(content, str) else content
    return scan_rows(data, "train", DataConfig(**flags), remembered, target_type=job)


def labels(*arguments, **flags):
    return [row.label for row in read(*arguments, **flags).rows()]


def table(header, *cells, separator=","):
    rows = (f"{text}{separator}{cell}" for text, cell in zip(TEXTS, cells, strict=False))
    return "\n".join([header, *rows]) + "\n"


def records(*fields):
    return "".join(json.dumps({"text": t, **f}) + "\n" for t, f in zip(TEXTS, fields, strict=False))


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (table("text,labels", "joy|calm", "Joy", ""), {}),
        (table("text,labels", '"joy, calm,"', "joy", " "), {}),
        (table("text,labels", "joy calm joy", "joy", ""), {"label_separator": " "}),
        (table("text,labels", '"[""joy"", ""calm""]"', "['joy']", "[]"), {}),
        (table("text,labels", "['joy' 'calm']", "[joy]", ""), {}),
        (table("text;labels", "('joy', 'calm')", "[np.str_('joy')]", "set()", separator=";"), {}),
        (table("text,calm,joy", "1,1", "0,1.0", "0,0"), {}),
        (table("text,calm,joy", "Y,1", "N,1", "N,0"), {}),
        (table("text,tags,seen,paid", "joy|calm,0,1", "joy,1,1", ",0,0"), {}),
        (records({"labels": ["joy", "calm"]}, {"labels": {"joy": 1, "calm": 0}}, {}), {}),
        (table("text,calm,joy", "x,x", ",x", ","), {}),
        (table("text,calm,seen,joy", "1,0,1", "0,1,1", "0,1,0"), {"label_column": "calm,joy"}),
        (records({"labels": ["joy", "calm"]}, {"labels": ["joy"]}, {"labels": []}), {}),
        (records({"labels": {"joy": True, "calm": 1}}, {"labels": {"joy": 1, "calm": 0}}, {}), {}),
        ("__label__joy __label__calm a fine day\n__label__joy what a mess\nnothing here\n", {}),
        (list(zip(TEXTS, [{"joy", "calm"}, np.array(["joy"]), None], strict=True)), {}),
    ],
)
def test_every_way_to_write_several_labels_reads_the_same(content, flags):
    found = labels("multi_label", content, "data", **flags)
    assert [[name.lower() for name in row] for row in found] in (
        [["calm", "joy"], ["joy"], []],
        [["joy", "calm"], ["joy"], []],
    )


def test_lists_of_marks_are_named_by_position_and_lists_of_ids_are_not():
    marks, ids = [[0, 1, 1], [1, 0, 0]], [[0, 1], [1]]
    for lists, expected in [(marks, [["1", "2"], ["0"]]), (ids, [["0", "1"], ["1"]])]:
        assert list(map(list, labels("multi_label", list(zip(TEXTS, lists))))) == expected  # noqa: B905


@pytest.mark.parametrize("cell", ["[0. 1. 1.]", "[False  True  True]", "0,1,1", "(0, 1, 1)"])
def test_marks_are_known_however_they_are_printed_and_are_remembered(cell):
    data = read("multi_label", [("a", cell), ("b", "[]")])
    assert [list(row.label) for row in data.rows()] == [["1", "2"], []]
    other = labels("multi_label", [("a", [0, 1])], remembered=data.detected.to_remember)
    assert other == [{"1": 1}]


def test_no_labels_column_is_dropped_in_silence():
    rows = "text,joy,fear\n" + "fine,1,0\nbad,0,1\n" * 5
    with pytest.raises(UserError, match="row 12: 'fear' is 'NA'"):
        read("multi_label", rows + "odd,0,NA\n")
    Path("p0.csv").write_text(rows)
    Path("p1.csv").write_text("text,joy,fear,rage\nmad,0,0,1\n")
    data = scan_rows("p?.csv", "train", DataConfig(), target_type="multi_label")
    assert list(data.label_counts) == ["fear", "joy", "rage"]
    known = data.detected.to_remember
    other = scan_rows("p1.csv", "test", DataConfig(), known, target_type="multi_label")
    assert "Not read as labels: 'rage'" in other.detected.notes[0]
    assert labels("multi_label", rows, label_column="joy")[:2] == [{"joy": 1}, {}]
    assert labels("multi_label", rows.replace("joy,fear", "0,1"))[:2] == [{"0": 1}, {"1": 1}]


def test_a_mention_of_fasttext_is_text_and_labels_that_stay_joined_are_pointed_out():
    content = "text,labels\nwhy __label__x here,joy fear\nfine,joy\nbad,fear\n"
    data = read("multi_label", content)
    assert list(data.label_counts) == ["fear", "joy", "joy fear"]
    assert "--label_separator=' '" in doubts(data)[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (table("text,review_id,category,price", '7,a,"1,200.50"', "9,b,3.5"), [1200.5, 3.5]),
        ("Spotless room and kind staff;4,5\nCold and noisy all night;1,5\n" * 3, [4.5, 1.5] * 3),
        ([("a", 1.125), ("b", "4,5")], [1.125, 4.5]),
    ],
)
def test_the_column_of_numbers_is_found_and_read_whole(content, expected):
    assert labels("number", content) == expected


@pytest.mark.parametrize("name", ["in.tsv", "in.txt"])
def test_a_header_over_pairs_is_no_pair(name):
    Path(name).write_text("sentence1\tsentence2\n" + "A man sings.\tNobody sings.\n" * 3)
    known = {"text": "text", "pair": "text_pair"}
    found = []
    with open_texts(name, read_options(DataConfig(), known, labelled=False)) as source:
        source.in_blocks(found.extend)
    assert [record.text for record in found] == [("A man sings.", "Nobody sings.")] * 3


def test_other_data_is_split_as_the_training_data_was():
    train = read("multi_label", table("text,labels", '"food, drink|tea"', "tea"))
    remembered = train.detected.to_remember
    test = read("multi_label", table("text,labels", '"food, drink"'), remembered=remembered)
    assert list(train.label_counts) == ["food, drink", "tea"]
    assert list(test.label_counts) == ["food, drink"]


@pytest.mark.parametrize(
    "content",
    [
        table("text,neg,pos", "0.25,0.75", "1,0"),
        table("text;label;neg;pos", "1;0,25;0,75", "0;1;0", separator=";"),
        table("text,label", '"{""neg"": 0.25, ""pos"": 0.75}"', "neg"),
        records(
            {"label": None, "probability": 0.75, "probabilities": {"pos": 0.75, "neg": 0.25}},
            {"label": "neg", "probability": 0.99, "probabilities": {"neg": 0.99}},
        ),
        [(TEXTS[0], {"neg": np.float32(0.25), "pos": 0.75}), (TEXTS[1], "neg")],
    ],
)
def test_every_way_to_write_probabilities_reads_the_same(content):
    assert labels("soft", content, "data") == [{"neg": 0.25, "pos": 0.75}, {"neg": 1.0}]


def test_a_label_that_first_comes_late_is_kept_and_short_sums_are_reported():
    early = records({"probabilities": {"a": 1}}) * 1001
    data = read("soft", early + records({"probabilities": {"a": 0.2, "z": 0.6}}), "data.jsonl")
    assert data.label_counts == {"a": 1001, "z": 1}
    assert "scaled up the probabilities of 1 row" in data.warnings[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4,065", "2,6", "5"], [4.065, 2.6, 5]),
        (["4,065", "2,600", "-1,000"], [4.065, 2.6, -1]),
        (["1,200", "2.5", "1,234,567.5"], [1200, 2.5, 1234567.5]),
        (["1.200", "1.234,5", "1\u202f000,25"], [1200, 1234.5, 1000.25]),
        (["1.205", "\u22123", "1e3"], [1.205, -3, 1000]),
    ],
)
def test_a_column_tells_what_its_commas_and_points_mean(cells, expected):
    assert labels("number", table("text;score", *cells, separator=";")) == expected


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_grouped_amounts_are_read_back(cents, marks):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert [number_in(cell, decimal_marks(cells)) for cell in cells] == [n / 100 for n in cents]


@pytest.mark.parametrize(
    ("job", "content", "flags", "message"),
    [
        ("number", table("text,score", "1", "high"), {}, "row 3: 'high' is not a number"),
        ("number", table("text,score", "1", "1e99"), {}, "row 3: '1e99' is not a number"),
        ("number", table("text,score", "5", '"1,200"'), {}, "row 3: .* is 1200 or 1.200"),
        ("number", table("text,score", "850", "1.200"), {}, "row 3: .* is 1200 or 1.200"),
        ("number", table("text,score", '"2,500"', '"1,200"'), {}, "row 2: .* is 2500 or 2.500"),
        ("number", table("text,score,year", "1,2001", "2,2002", "NA,2001"), {}, "row 4: 'NA'"),
        ("soft", table("text,label", "0.73"), {}, "row 2: '0.73' is a probability with no label"),
        ("soft", table("text,a,b", "1,0", "3,2"), {"label_column": "a,b"}, "row 3: .*'a' is '3'"),
        ("soft", table("text,a,b", "1,1"), {"label_column": "a,b"}, "row 2: .* add up to 2"),
        ("multi_label", table("text,a,b", "1,2"), {"label_column": "a,b"}, "row 2: 'b' is '2'"),
        ("label", table("text,a,b", "1,0"), {"label_column": "a,b"}, "--target=multi_label"),
        ("label", records({"label": ["a", "b"]}), {}, "row 1: .* use --target=multi_label"),
        (
            "label",
            table("text,label", "a"),
            {"pair_column": "label"},
            "both the second text and the label",
        ),
        ("label", table("text,label", "a"), {"pair_column": "other"}, "no column 'other'"),
    ],
)
def test_a_bad_cell_is_named_with_its_row(job, content, flags, message):
    with pytest.raises(UserError, match=message):
        read(job, content, **flags)


@pytest.mark.parametrize(
    ("names", "hint"),
    [
        (["joy", "fear", "joy|fear"], "--target=multi_label"),
        (["['a', 'b']", "['a']"], "--target=multi_label"),
        ([f"{n / 8}".replace(".", ",") for n in range(40)], "--target=number"),
        (["sport|tennis", "sport|golf", "sport", "news|local"], None),
        (["Food, drink", "Travel", "Health, beauty"], None),
        (list(map(str, range(77))), None),
        (["1", "1,5", "2", "5"], None),
    ],
)
def test_labels_that_are_meant_for_another_target_get_a_hint(names, hint):
    found = other_target(read("label", [("some text", name) for name in names]))
    assert hint in found if hint else found is None


def test_pairs_are_read_whole_and_an_unread_second_text_is_pointed_out(cli):
    rows = [("one", "two", "a"), ("one", " ", "b"), ("one", "three", "b")]
    write_csv(Path("pairs.csv"), rows, ("text", "text_pair", "label"))
    assert "--pair_column=text_pair" in cli("inspect", "--train_data=pairs.csv").err
    outcome = cli("inspect", "--train_data=pairs.csv", "--pair_column=text_pair", "--rows")
    assert [tuple(json.loads(row).values()) for row in outcome.out.splitlines()] == rows[::2]
    assert "skipped 1 row with no second text (row 3)" in outcome.err
    changed = [
        read("label", [row], pair_column="text_pair") for row in (rows[0], ("one", "2", "a"))
    ]
    assert changed[0].fingerprint != changed[1].fingerprint


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.csv", "id,target,source\n1,Va !,Go.\n2,Salut.,Hi.\n"),
        ("data.csv", "source,text,translation\nweb,Go.,Va !\nweb,Hi.,Salut.\n"),
        ("data.tsv", "Go.\tVa !\nHi.\tSalut.\n"),
        ("data.jsonl", '{"t": {"en": "Go.", "fr": "Va !"}}\n{"t": {"en": "Hi.", "fr": "Salut."}}'),
    ],
)
def test_translations_are_found_by_name_or_order(name, content):
    rows = read("sequence", content, name).rows()
    assert [(row.text, row.label) for row in rows] == [("Go.", "Va !"), ("Hi.", "Salut.")]


def test_parallel_files_go_line_for_line_and_must_be_equally_long():
    Path("s").write_text("a,\u2028b\n\nc\n", encoding="utf-8")
    Path("t").write_bytes(b"1\r\n2\r\n3")
    data = read("sequence", None, source_file="s", target_file="t")
    assert [(row.text, row.label) for row in data.rows()] == [("a,\u2028b", "1"), ("c", "3")]
    assert "skipped 1 row with no text (row 2)" in data.warnings[0]
    Path("t").write_text("1\n3\n")
    with pytest.raises(UserError, match="s has 3 lines, but t has 2"):
        read("sequence", None, source_file="s", target_file="t")
