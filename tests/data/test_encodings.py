import io
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.input.lines import TextInput


def table(text, encoding):
    return f"text,label\nfine,a\n{text},b\n".encode(encoding)


@pytest.mark.parametrize(
    ("text", "encoding", "found"),
    [
        ("café 字", "utf-8", "utf-8"),
        ("café 字", "utf-8-sig", "utf-8"),
        ("café 字", "utf-16", "utf-16"),
        ("café 字", "utf-16-be", "utf-16-be"),
        ("très bien", "utf-16-le", "utf-16-le"),
        ("café 字", "utf-32", "utf-32"),
        ("crème brûlée… “good”", "cp1252", "cp1252"),
        ("it’s the year’s best — isn’t it", "cp1252", "cp1252"),
        ("Größe über alles; não é ótimo", "cp1252", "cp1252"),
        ("这部电影太无聊了", "gbk", "gb18030"),
        ("退屈な映画でした。音楽もおすすめしません", "shift_jis", "cp932"),
        ("サービスがダメ", "shift_jis", "cp932"),
        ("지루하고 재미없는 영화였어요", "euc_kr", "cp949"),
        ("Очень скучная история и плохая музыка", "cp1251", "cp1251"),
        ("我們都覺得這個故事很有意思。可是時間太長了", "big5", "big5hkscs"),
        ("очень скучный фильм", "koi8_r", "koi8-r"),
        ("Отличный фильм и хорошие актёры", "cp866", "cp866"),
        ("退屈な映画でした。音楽もおすすめしません", "euc_jp", "euc_jis_2004"),
        ("πολύ καλή ταινία", "iso8859_7", "iso8859-7"),
        ("it costs £5 a month", "cp1252", "cp1252"),
        ("świetny film i gorąco polecam każdemu kto się waha", "cp1250", "cp1250"),
        ("I don’t like it", "cp1252", "cp1252"),
        ("świetna książka którą się czyta jednym tchem", "iso8859_2", "iso8859-2"),
        ("Šis filmas labai įdomus ir aktorių vaidyba puiki todėl žiūrėsiu", "cp1257", "cp1257"),
        ("退屈な映画でした", "iso2022_jp", "iso2022_jp_2"),
        ("çok güzel bir film değil ama oyuncular başarılı", "cp1254", "cp1254"),
    ],
)
def test_encodings_are_found(text, encoding, found):
    assert read_pairs("a.csv", table(text, encoding))[1] == (text, "b")
    assert scanned("a.csv").detected.encoding == found


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("très réussi… à voir", "cp1252"),
        ("つまらない映画でした。おすすめしません", "shift_jis"),
        ("świetny film i gorąco polecam każdemu kto się waha", "cp1250"),
        ("çok güzel bir film değil ama oyuncular başarılı", "cp1254"),
    ],
)
def test_the_flag_settles_what_the_bytes_do_not(text, encoding):
    assert read_pairs("a.csv", table(text, encoding), encoding=encoding)[1] == (text, "b")
    assert scanned("a.csv", encoding=encoding).detected.encoding == encoding


def labelled(labels, encoding):
    rows = [(f"the parcel came on day {n} and it was fine", labels[n % 2]) for n in range(60)]
    return rows, "".join(f"{a},{b}\n" for a, b in [("text", "label"), *rows]).encode(encoding)


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (("良い", "悪い"), "shift_jis"),
        (("正面", "负面"), "gbk"),
        (("긍정", "부정"), "euc_kr"),
        (("хорошо", "плохо"), "cp1251"),
        (("świetnie", "źle"), "iso8859_2"),
        (("świetnie", "źle"), "cp1250"),
        (("puikūs", "prastų"), "cp1257"),
        (("déjà vu", "new"), "cp1252"),
    ],
)
def test_labels_beside_english_texts_are_read_or_the_right_flag_is_shown(labels, encoding):
    rows, content = labelled(labels, encoding)
    try:
        found = read_pairs("a.csv", content)
    except UserError as error:
        shown = re.findall(r"--encoding=(\S+) +'(.*)'", str(error))
        found = read_pairs("a.csv", encoding=next(flag for flag, cell in shown if cell in labels))
    assert found == rows


def test_a_tie_between_readings_shows_a_cell_under_each():
    with pytest.raises(UserError, match=r"^a\.csv: its encoding is not clear") as caught:
        read_pairs("a.csv", table("очень скучный фильм и плохие актёры", "cp1251"))
    assert re.search(r"--encoding=cp1251 +'.*актёры'", str(caught.value))
    assert re.search(r"--encoding=mac-cyrillic +'.*актЄры'", str(caught.value))


def test_stray_zero_bytes_do_not_make_a_file_utf_16():
    content = "text,label\n" + "a good film,a\n" * 30 + "é" + "\0" * 6 + ",b\n"
    assert read_pairs("a.csv", content.encode())[-1] == ("é" + "\0" * 6, "b")


def test_a_guessed_code_page_is_called_a_guess():
    damaged = table("très bien", "cp1252")
    assert (
        "is a guess: if letters look wrong, --encoding"
        in scanned("a.csv", damaged).detected.notes[0]
    )
    assert "guess" not in scanned("a.csv", encoding="cp1252").detected.notes[0]
    assert "guess" not in scanned("a.csv", table("très bien", "utf-8")).detected.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_is_found_however_late_it_comes(encoding):
    content = "label,text\n" + f"a,{'plain words ' * 99}\n" * 999 + "b,café"
    assert read_pairs("a.csv", content.encode(encoding))[-1] == ("café", "b")
    assert scanned("a.csv").detected.encoding == encoding


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32", "gbk"])
def test_a_file_that_is_longer_than_the_sample(encoding):
    texts = ["这部电影太无聊了", "plain", "上海的天气不错" * 700] * 30
    content = "text,label\n" + "".join(f"{text},a\n" for text in texts)
    assert [text for text, _ in read_pairs("a.csv", content.encode(encoding))] == texts


@pytest.mark.parametrize(
    "start", ["<meta charset=windows-1252>", "# coding: cp1251", "GIF89a", "ID3", "\x1b[1m"]
)
@given(rest=st.text(st.characters(codec="utf-8", min_codepoint=1)))
def test_utf8_is_read_as_utf8_whatever_it_says(start, rest):
    Path("a.txt").write_bytes(f"{start} café {rest}".encode())
    assert "".join(TextInput("a.txt", None).lines()) == f"{start} café {rest}"


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_a_pipe_gives_the_lines_before_a_bad_byte(ending):
    lines = TextInput("a", "utf-8", io.BytesIO(ending.join([b"one", b"two", b"\xff"]))).lines()
    assert [next(lines).strip(), next(lines).strip()] == ["one", "two"]
    with pytest.raises(UserError, match=r"a, line 3: not valid utf-8.*--encoding"):
        next(lines)


@pytest.mark.parametrize("bad", [b"b\xff", b"d\xe9j\xe0 \xe9t\xe9"])
def test_a_bad_byte_is_named_with_its_line(bad):
    for rows, flags in (1, {"encoding": "utf-8"}), (1, {}), (30, {}):
        content = b"text,label\n" + b"caf\xc3\xa9,a\n" * rows + bad + b",b\n"
        with pytest.raises(UserError, match=f"a.csv, line {rows + 2}: not valid utf-8.*--encoding"):
            read_pairs("a.csv", content, **flags)
    with pytest.raises(UserError, match="line 1: not valid utf-16"):
        read_pairs("a.csv", encoding="utf-16")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x1f\x8b\x08\x00", "cut-off or damaged gzip"),
        (b"\xd0\xcf\x11\xe0\xa1", "damaged Excel file.*no password"),
        (b"\0" * 99, "not text"),
    ],
)
def test_faults_are_named(content, message):
    with pytest.raises(UserError, match=message):
        read_pairs("a.csv", content)
