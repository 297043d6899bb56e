"""CSV and TSV: separators, quotes, headers and columns."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import REVIEWS, read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.formats.dialect import Dialect
from tfgcnn.data.input import limits
from tfgcnn.data.input.lines import TextInput


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(1)


@given(
    st.lists(st.lists(st.text('a,"\r\n é\x85\u2028\x0c字'), min_size=2, max_size=2), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16"]),
    st.sampled_from([io.BytesIO, Trickle]),
)
def test_rows_are_parsed_whole_however_their_bytes_arrive(rows, ending, encoding, stream):
    text = written(rows, lineterminator=ending, quoting=csv.QUOTE_ALL)
    lines = TextInput("a", encoding, stream(text.encode(encoding))).lines()
    assert [cells for _, cells in Dialect(",").parse(lines, "a", None)] == rows


PHRASES = {
    "utf-8": "naïve 电影 👍",
    "utf-8-sig": "très bien",
    "utf-16": "хороший фильм",
    "utf-16-le": "très bien",
    "cp1252": "très réussi… à voir",
    "gbk": "这部电影太无聊了",
    "shift_jis": "とても良い映画でした",
    "euc_kr": "정말 좋은 영화였어요",
    "cp1251": "очень хороший фильм",
}
PIECES = [
    "word",
    "film",
    " ",
    " ",
    ",",
    ";",
    "\t",
    "|",
    '"',
    '""',
    "\n",
    "\r\n",
    "\\",
    "'",
    "7",
    "*",
]
DIALECTS = [
    {"quoting": csv.QUOTE_MINIMAL},
    {"quoting": csv.QUOTE_ALL},
    {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
]


@settings(max_examples=400)
@given(
    rows=st.lists(
        st.tuples(
            st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join),
            st.sampled_from(["pos", "neg", "007", "NA", "None", "so so"]),
        ),
        min_size=1,
        max_size=12,
    ),
    separator=st.sampled_from(",;\t|"),
    dialect=st.sampled_from(DIALECTS[:2]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(list(PHRASES)),
    header=st.booleans(),
    label_first=st.booleans(),
    name=st.sampled_from(["a.csv", "a.txt", "a.csv.gz"]),
)
def test_what_the_csv_module_writes_is_read_back_whole_or_refused_as_ambiguous(
    rows, separator, dialect, ending, encoding, header, label_first, name
):
    rows = [(text.replace("*", PHRASES[encoding]), label) for text, label in rows]
    rows = [(text if text.strip() else f"a{text}", label) for text, label in rows]
    table = [row[::-1] if label_first else row for row in [("text", "label")] * header + rows]
    content = written(table, delimiter=separator, lineterminator=ending, **dialect).encode(encoding)
    content = gzip.compress(content) if "gz" in name else content
    # A few bytes are too few to tell the other encodings by.
    flags = {} if encoding in ("utf-8", "utf-8-sig", "utf-16") else {"encoding": encoding}
    try:
        assert read_pairs(name, content, **flags) == rows
    except UserError as error:
        assert error.args[0].startswith(name)
        assert "it is not clear" in str(error)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("dialect", DIALECTS, ids=["minimal", "all", "escaped"])
@pytest.mark.parametrize("header", [[], [("text", "label")], [("Was gesagt", "Urteil")]], ids=len)
@pytest.mark.parametrize("order", [1, -1])
def test_ordinary_files_are_not_refused(separator, dialect, header, order):
    content = written([row[::order] for row in header + REVIEWS], delimiter=separator, **dialect)
    assert read_pairs("a.txt", content) == REVIEWS
    guessed = header not in ([], [("text", "label")])
    assert ("Row 1 is taken as the header" in scanned("a.txt").detected.notes[0]) == guessed


@given(
    st.lists(
        st.lists(st.sampled_from(['"', "a", " b", ",", '""']), min_size=1, max_size=5).map("".join),
        max_size=8,
    )
)
def test_bare_quotes_in_a_tsv_never_join_rows(texts):
    texts = [*texts, 'a 5" disk']
    content = "text\tlabel\n" + "".join(f"{text}\t{n % 2}\n" for n, text in enumerate(texts))
    assert scanned("a.tsv", content).size + scanned("a.tsv").skipped == len(texts)


def test_a_quote_that_opens_a_late_row_of_an_unquoted_tsv_is_text():
    rows = REVIEWS * 300 + [('"Never', "neg"), ("so-so", "pos"), ('again," he said', "neg")]
    assert read_pairs("a.tsv", "".join(f"{text}\t{label}\n" for text, label in rows)) == rows


PLAIN = [("one fine film of old", "a"), ("a very dull one", "b"), ("Good.", "a"), ("No, no!", "b")]
BODY = "".join(f"{text};{label}\n" for text, label in PLAIN)


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\n" + BODY,
        "Reviews, 2024\n\ntext;label\n" + BODY,
        "Exported;today\nBy;me\n Review ;SENTIMENT\n" + BODY + ";\n \n",
        "Reviews;\n;\nWas;Wie\n" + BODY,
        "0;1\n" + BODY,
        "Made:;today;\n;;\nId;Was;Wie\n"
        + "".join(f"{n};{x};{y}\n" for n, (x, y) in enumerate(PLAIN)),
        '"text";"label"\n' + "".join(f'"{n}";"{x}";"{y}"\n' for n, (x, y) in enumerate(PLAIN)),
        "text;label;\n" + BODY,
        "text;label\n" + BODY.replace("\n", ";;\r"),
        "text; label\n" + BODY.replace(";", "; "),
        "label; text\n" + "".join(f'{label}; "{text}"\n' for text, label in PLAIN),
        ";Was;Wie\n" + "".join(f"{n};{line}" for n, line in enumerate(BODY.splitlines(True))),
        "text;label\n" + BODY.replace("Good", "text;label\nGood"),
    ],
)
def test_files_as_people_save_them(content):
    assert read_pairs("a.csv", content) == PLAIN


def test_a_doubtful_first_row_is_named_when_positions_make_it_data():
    data = scanned("a.csv", "What did you think?,Verdict\n" + written(REVIEWS * 2), text_column=1)
    assert "Row 1 is read as data: 'What did you think?'" in data.detected.notes[0]
    assert read_pairs("a.csv", text_column="What did you think?") == REVIEWS * 2


def test_backslashes_and_line_ends_stay_in_a_text():
    content = 'text,label\n"he said \\"hi\\", ok",a\nsee C:\\new,b\n'
    assert read_pairs("a.csv", content) == [('he said "hi", ok', "a"), ("see C:\\new", "b")]
    assert read_pairs("a.csv", 'label,text\na,"Hi\nthanks, all"\n') == [("Hi\nthanks, all", "a")]


def test_a_label_that_is_also_a_columns_name_does_not_make_a_header():
    rows = [
        ("how do I pay", "question"),
        ("it is late", "comment"),
        ("where is it", "question"),
    ] * 2
    assert read_pairs("a.csv", written(rows)) == rows


@pytest.mark.parametrize(
    ("flags", "first"),
    [
        ({"text_column": "subject,body"}, ("Card lost I left it on the bus", "cards")),
        ({"text_column": "3, SUBJECT"}, ("I left it on the bus Card lost", "cards")),
        ({"text_column": 3, "label_column": "5"}, ("I left it on the bus", "high")),
    ],
)
def test_columns_by_name_and_position(flags, first):
    content = "id,subject,body,topic,priority\n1,Card lost,I left it on the bus,cards,high\n"
    assert read_pairs("a.csv", content + "2,,Why a fee,fees,low\n", **flags)[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,b\nc,d,e\n", "a.csv, row 3: 3 fields, but the header has 2. Put quotes"),
        ('text,label\n"a\nb",c\nd\n', r"row 3 \(line 4\): 1 field, but"),
        ('text,label\n"a,b\nc,d\n', "row 2: a quote is not closed"),
        ('"text"\t"label"\n"a"\t"b"\n"c"\t"d', "row 3: a quote is not closed"),
        ('text\tlabel\n"a\t1\nb"\t0\n', "row 2: it is not clear if a quote here"),
        (written(REVIEWS) + "stray line\n", "row 7: 1 field, but most rows have 2"),
        ("text,text,label\na,b,c\n", "2 columns named 'text'"),
        ("a,b;c\nd,e;f\n", "split by commas or by semicolons.*--delimiter=';'"),
        ("good,a\nbad,b\n", "row 1: it is not clear if this is a header"),
        (
            "title,abstract,label\nOn cats,They purr a lot,a\n",
            "which column has the texts.*'title'",
        ),
        ("text,x,y\n" + "so good,a,c\nso bad,b,d\n" * 3, "has the labels.*--label_column"),
        ("What did you think?,Verdict\n" + written(REVIEWS * 2), "not clear if this is a header"),
        ("text,team,size\n" + "a b,x,big\nc d,,small\ne f,,big\n" * 12, "has the labels"),
        ("\n\n", "is empty"),
        ("text,label\n", "no row with both"),
    ],
)
def test_faults_are_named(content, message):
    with pytest.raises(UserError, match=message):
        read_pairs("a.csv", content)


def test_a_long_field_is_read_up_to_the_limit_and_the_csv_limit_is_left_alone(monkeypatch):
    limit, content = csv.field_size_limit(), "text,label\n" + "x" * 500_000 + ",a"
    assert read_pairs("a.csv", content) == [("x" * 500_000, "a")]
    for name, message in ("FIELD", "row 2: a field has over"), ("LINE", "line 2: it has over"):
        monkeypatch.setattr(limits, f"{name}_CHARACTERS", 400_000)
        with pytest.raises(UserError, match=message):
            read_pairs("a.csv")
    assert csv.field_size_limit() == limit
