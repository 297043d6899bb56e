"""Checking the texts that a caller in Python gives."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..base.errors import UserError
from ..base.formatting import utf8

Texts = tuple[str, ...]  # A text, or the two of a pair.


def as_texts(texts: Any, method: str) -> list[Texts]:
    texts = _as_list(texts, f"{method} takes a list of strings", f"{method}([text])")
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise UserError(f'Text {number} is {text!r:.60}. Give a string: "" for a missing one.')
    return [(text,) for text in texts]


def as_pairs(pairs: Any, method: str = "predict") -> list[Texts]:
    wanted = "This run takes a list of (text, text_pair)"
    rows = _as_list(pairs, wanted, f"{method}([(text, text_pair)])")
    for number, row in enumerate(rows, 1):
        is_row = hasattr(row, "__len__") and not isinstance(row, str | Mapping | set)
        if not (is_row and len(row) == 2 and all(isinstance(text, str) for text in row)):
            raise UserError(f"{wanted}, but item {number} is {row!r:.60}.", "Give two strings.")
    return list(map(tuple, rows))


def encoded(texts: Any, pairs: bool, method: str) -> list[list[bytes]]:
    """The UTF-8 of the texts, and of any second texts."""
    if pairs:
        rows = as_pairs(texts, method)
        return [utf8(row[side] for row in rows) for side in range(2)]
    texts = _as_list(texts, f"{method} takes a list of strings", f"{method}([text])")
    try:
        return [list(map(str.encode, texts))]  # With no loop in Python.
    except (TypeError, UnicodeEncodeError):
        return [utf8(text for (text,) in as_texts(texts, method))]


def _as_list(items: Any, wanted: str, for_one: str) -> list[Any]:
    if type(items) is list:
        return items
    if (
        isinstance(items, str | bytes | Mapping)
        or hasattr(items, "columns")
        or not isinstance(items, Iterable)
    ):
        raise UserError(
            f"{wanted}, not a {type(items).__name__}.", f"For one text, write {for_one}."
        )
    return list(items)
