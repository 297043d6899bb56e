"""Which spellings are one label."""

import re
import unicodedata
from collections.abc import Mapping

_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}", re.ASCII)


def plain_form(text: str) -> str:
    """Without its case, spacing and the forms of its letters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def label_key(label: str) -> str:
    """Its plain form, with 1 for 1.0. 007 stays itself."""
    key = plain_form(label)
    whole = _WHOLE_WITH_POINT.fullmatch(key)
    return whole[1] if whole else key


def label_names(counts: Mapping[str, int]) -> dict[str, str]:
    """Maps each spelling to its label's name: a whole number, or else the commonest spelling."""

    def rank(spelling: str) -> tuple[bool, int, int, str]:
        pointed = bool(_WHOLE_WITH_POINT.fullmatch(spelling.strip()))
        return pointed, -counts[spelling], len(spelling), spelling

    names: dict[str, str] = {}
    return {
        spelling: names.setdefault(label_key(spelling), spelling.strip())
        for spelling in sorted(counts, key=rank)
    }
