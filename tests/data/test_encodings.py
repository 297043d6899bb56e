import pytest

from tests.helpers import read_pairs, scanned
from tfgcnn import UserError


def table(text, encoding):
    return f"text,label\nfine,a\n{text},b\n".encode(encoding)


@pytest.mark.parametrize(
    ("text", "encoding", "found"),
    [
        ("café 字", "utf-8", "utf-8"),
        ("café 字", "utf-8-sig", "utf-8"),
        ("café 字", "utf-16", "utf-16"),
        ("café 字", "utf-16-be", "utf-16-be"),
        ("café 字", "utf-32", "utf-32"),
        ("café… “good”", "cp1252", "cp1252"),
        ("it’s the year’s best — isn’t it", "cp1252", "cp1252"),
        ("Größe über alles; não é ótimo", "cp1252", "cp1252"),
        ("这部电影太无聊了", "gbk", "gb18030"),
        ("つまらない映画でした。おすすめしません", "shift_jis", "cp932"),
        ("サービスがダメ", "shift_jis", "cp932"),
        ("지루하고 재미없는 영화였어요", "euc_kr", "cp949"),
        ("очень скучный фильм и плохие актёры", "cp1251", "cp1251"),
    ],
)
def test_encodings_are_found(text, encoding, found):
    assert read_pairs("a.csv", table(text, encoding))[1] == (text, "b")
    assert scanned("a.csv").detected.encoding == found


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("這部電影太無聊了", "big5"),
        ("очень скучный фильм", "koi8_r"),
        ("Отличный фильм и хорошие актёры", "cp866"),
        ("つまらない映画でした", "euc_jp"),
        ("πολύ καλή ταινία", "cp1253"),
        ("świetny film i gorąco polecam każdemu kto się waha", "cp1250"),
        ("çok güzel bir film değil ama oyuncular başarılı", "cp1254"),
    ],
)
def test_other_encodings_are_asked_for_and_not_misread(text, encoding):
    with pytest.raises(UserError, match=r"a\.csv is not UTF-8.*--encoding"):
        read_pairs("a.csv", table(text, encoding))
    assert read_pairs("a.csv", encoding=encoding)[1] == (text, "b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text,label\ncaf\xc3\xa9,a\nb\xff,b\n", "line 3: not valid utf-8"),
        (b"text,label\ncaf\xc3\xa9,a\nd\xe9j\xe0 \xe9t\xe9,b\n", "line 3: not valid utf-8"),
        (b"\x1f\x8b\x08\x00", "cut-off or damaged gzip"),
        (b"\xd0\xcf\x11\xe0\xa1", "old or password-protected Excel"),
        (b"\0" * 99, "not text"),
    ],
)
def test_faults_are_named(content, message):
    with pytest.raises(UserError, match=message):
        read_pairs("a.csv", content)
