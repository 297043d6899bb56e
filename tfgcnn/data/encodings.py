"""Between bytes and text: telling a file's encoding, or saying that it cannot be told."""

import codecs
import io
import re
import unicodedata
from collections.abc import Iterable

from tfgcnn.base.errors import UserError
from tfgcnn.data.opening import open_unpacked

_BLOCK, _EVIDENCE = 1 << 16, 200_000
_MARKS = (  # UTF-32 comes first: its little-endian mark begins with UTF-16's.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = {
    rb"PK\x03\x04": "zip",
    rb"PAR1\x15": "Parquet",
    rb"\xd0\xcf\x11\xe0": "old or password-protected Excel",
    rb"\x1f\x8b": "twice gzipped",
    rb"BZh\d1AY": "bzip2",
    rb"\xfd7zXZ": "xz",
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"%PDF-": "PDF",
    rb"(?s:.{257})ustar[\0 ]": "tar",
}
# GBK, Shift-JIS and EUC-KR are read as the supersets that Windows writes.
_DETECTED = ("gb18030", "cp932", "cp949", "cp1251")
_RIVALS = ("big5hkscs", "euc_jis_2004", "koi8-r", "cp874", "cp1253", "cp1255", "cp1256")
_OTHER_LATIN = ("cp1250", "cp1254", "cp1257", "mac-roman")
_MARGIN = 1.5  # How many times likelier than the next an encoding must be.
_FIX = "Pass its encoding with --encoding, or save it as UTF-8."


def marked_encoding(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS if head.startswith(mark)), None)


def file_encoding(path: str, given: str | None) -> str:
    """Returns `given`, or else the encoding that the bytes of a regular file point to."""
    with open_unpacked(path) as file:
        head = file.read(_BLOCK)
        for magic, kind in _NOT_TEXT.items():
            if re.match(magic, head):
                raise UserError(f"{path} is a {kind} file. Unpack it, or save it as CSV or text.")
        if encoding := given or marked_encoding(head):
            return encoding
        if head.count(0) > len(head) // 5:
            even, odd = head[::2].count(0), head[1::2].count(0)
            if min(even, odd) * 10 > max(even, odd):
                raise UserError(f"{path} is full of zero bytes, so it is not text. {_FIX}")
            return "utf-16-le" if odd > even else "utf-16-be"
        evidence = _unless_utf8(head, file)
    return _detected(path, evidence) if evidence else "utf-8"


def _unless_utf8(block: bytes, file: io.BufferedReader) -> bytes:
    """Returns lines that are not ASCII, or none if the file is UTF-8.

    Damaged UTF-8 counts as UTF-8, and so goes on to fail with a line number.
    """
    invalid = valid = 0
    evidence = bytearray()
    while block and len(evidence) < _EVIDENCE:
        block += file.readline(_BLOCK)
        if not block.isascii():
            text = block.decode("utf-8", "surrogateescape")
            invalid += len(re.findall("[\udc80-\udcff]", text))
            valid += len(re.findall("[^\0-\x7f\udc80-\udcff]", text))
            evidence += b"".join(line for line in block.splitlines(True) if not line.isascii())
        block = file.read(_BLOCK)
    # By chance, GBK or EUC-KR has up to one valid character for every two bad bytes.
    return bytes(evidence) if invalid > valid else b""


def _detected(path: str, evidence: bytes) -> str:
    import chardet

    runs = re.findall(rb"([A-Za-z]?)([\x80-\xff]+)(?=([A-Za-z]?))", evidence)
    foreign = sum(len(run) for before, run, after in runs if not _is_accents(run, before + after))
    western = foreign * 4 <= sum(len(run) for _, run, _ in runs)
    candidates = ("cp1252", *_OTHER_LATIN, *_DETECTED[:3]) if western else (*_DETECTED, *_RIVALS)
    guesses = chardet.detect_all(
        evidence,
        ignore_threshold=True,
        compat_names=False,
        include_encodings=candidates,
        no_match_encoding=candidates[0],
        empty_input_encoding=candidates[0],
    )
    odds = {
        codecs.lookup(guess["encoding"]).name: guess["confidence"]
        for guess in guesses
        if guess["encoding"] and _reads_well(evidence, guess["encoding"])
    }
    for japanese in ("cp932", "euc_jis_2004"):  # chardet passes over some texts full of kana.
        if _reads_well(evidence, japanese):
            text = evidence.decode(japanese, "ignore")
            kana = len(re.findall("[ぁ-ヺ]", text)) / max(len(re.findall(r"[^\0-\x7f]", text)), 1)
            odds.update({japanese: kana} if kana > 0.3 else {})
    best, *others = sorted(odds, key=odds.__getitem__, reverse=True) or [""]
    # An apostrophe and the letter after it are also a character in Chinese or Japanese.
    to_beat = max(_MARGIN * odds.get("cp1252", 0), 0.1 if best in _DETECTED else 0)
    if western and _reads_well(evidence, "cp1252") and odds.get(best, 0) <= to_beat:
        # Mixed with UTF-8, it would turn every other accent into two letters.
        if len(re.findall(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]", evidence)) * 50 > len(
            runs
        ):
            return "utf-8"
        return "cp1252"
    if best == "cp1251":  # Other Cyrillic code pages read as symbols and rare letters in this one.
        above = bytes(byte for byte in evidence if byte > 127)
        best = best if sum(byte >= 0xC0 for byte in above) >= 0.75 * len(above) else ""
    if best in _DETECTED and all(odds[best] >= _MARGIN * odds[other] for other in others):
        return best
    perhaps = f" It may be {' or '.join([best, *others][:2])}." if best else ""
    raise UserError(f"{path} is not UTF-8, and its bytes do not settle what it is.{perhaps} {_FIX}")


def _is_accents(run: bytes, neighbours: bytes) -> bool:
    """Whether bytes above 127 could be Windows-1252's: a few accents in a word, or punctuation."""
    letters = sum(mark.isalpha() for mark in run.decode("cp1252", "replace"))
    return len(run) == 1 or (len(run) <= 4 and letters <= (3 if neighbours else 0))


def _reads_well(evidence: bytes, encoding: str) -> bool:
    """Whether it decodes, with few symbols in the middle of words."""
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(evidence)
    except UnicodeError:
        return False
    inner = re.findall(r"(?<=\w)[^\0-\x7f´](?=\w)", text)
    odd = sum(unicodedata.category(mark) in ("So", "Sm", "Sk", "No", "Co", "Cc") for mark in inner)
    return odd * 10 <= len(re.findall(r"[^\0-\x7f]", text))


def utf8(texts: Iterable[str]) -> list[bytes]:
    """Encodes for TensorFlow. A lone surrogate becomes bad bytes, which the tokenizer accepts."""
    return [text.encode("utf-8", "surrogatepass") for text in texts]
