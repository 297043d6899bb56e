"""Which spellings are one label."""

import collections
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}", re.ASCII)

FASTTEXT_PREFIX = "__label__"
LabelKey = Callable[[str], str]  # Equal for the spellings of one label.
# Joiners are part of the spelling inside a Persian word or an emoji.
_INVISIBLE = re.compile(
    "[\0-\x08\x7f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
    "|^[\u200c\u200d]|[\u200c\u200d]$"
)
# A list or tuple of one item or none, as Python, JSON or PostgreSQL prints it.
_LIST_OF_ONE = re.compile(
    r"""\[\s*(?:'([^'\\]*)'|"([^"\\]*)"|(-?\d+))?\s*\]|\('([^'\\]*)',\)|b'([^'\\]*)'"""
    r"""|\{([\w-]+)\}|\{"([^"\\]*)"\}"""
)


def bare_label(label: str, prefix: str = FASTTEXT_PREFIX) -> str:
    """Without the marks that a program left on it."""
    label = _INVISIBLE.sub("", label)
    if listed := _LIST_OF_ONE.fullmatch(label.strip()):
        label = "".join(listed.groups(""))
    # A cell of several marked labels is left whole, for the reader of lists.
    is_marked = label.lstrip().startswith(prefix) and label.count(prefix) == 1
    return label.lstrip().removeprefix(prefix) if is_marked else label


def plain_form(text: str) -> str:
    """Without its case, spacing and the forms of its letters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def label_key(label: str) -> str:
    """Its bare and plain form, with 1 for 1.0. 007 stays itself."""
    key = plain_form(bare_label(label))
    whole = _WHOLE_WITH_POINT.fullmatch(key)
    return whole[1] if whole else key


def exact_key(label: str) -> str:
    """For --exact_labels. Only spellings that look the same are one."""
    return unicodedata.normalize("NFC", label.strip())


def key_among(*groups: Iterable[str]) -> LabelKey:
    """`label_key`, but for spellings that one of the groups has as separate labels."""
    separate: set[str] = set()
    for labels in groups:
        uses = collections.Counter(map(label_key, set(labels)))
        separate.update(plain for plain, times in uses.items() if times > 1)

    def key(label: str) -> str:
        plain = label_key(label)
        return exact_key(label) if plain in separate else plain

    return key


def label_names(counts: Mapping[str, int], key: LabelKey = label_key) -> dict[str, str]:
    """Maps each spelling to its label's name: a whole number, or else the commonest spelling."""

    def rank(spelling: str) -> tuple[bool, int, int, str]:
        pointed = bool(_WHOLE_WITH_POINT.fullmatch(spelling.strip()))
        return pointed, -counts[spelling], len(spelling), spelling

    names: dict[str, str] = {}
    return {
        spelling: names.setdefault(key(spelling), spelling.strip())
        for spelling in sorted(counts, key=rank)
    }
