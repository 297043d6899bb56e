"""Hiding the long numbers and e-mail addresses in a text that others may be shown."""

import re

MASK = "•"

# What may stand between the groups of a number: spaces, dashes, dots, slashes and brackets, also
# in their full-width forms, and invisible characters.
_SEPARATOR = r"[\s\-\u2010-\u2015\u2212－ー.．·・/／()（）_\xad\u200b-\u200f\u2060\ufeff]"
# Six digits or more, of any script. Letters, or one other symbol, join them only with no space.
_LONG_NUMBER = re.compile(rf"\d(?:(?:{_SEPARATOR}++|[A-Za-z]++|[^\w\s])?\d){{5,}}")

_IN_ADDRESS = r"""[^\s@＠<>()\[\],;:"，。、：；（）]"""
_ADDRESS = re.compile(
    rf"(?<!{_IN_ADDRESS}){_IN_ADDRESS}++[@＠]\w{_IN_ADDRESS}*(?<![.!?'])"
    # A model writes an address as tokens, with spaces between them.
    r"|(?<!\S)\S++(?: [.+_'-] \S++){0,8} @ \S++(?: [.-] \S++)++"
)


def masked(text: str) -> str:
    """The result is as long as the text, so a position means the same in both."""
    # Both are looked for in the text as it came, since a number may run into an address.
    characters = list(text)
    for pattern, hidden in ((_LONG_NUMBER, r"\d"), (_ADDRESS, r"[^\s@＠]")):
        for match in pattern.finditer(text):
            for found in re.finditer(hidden, match[0]):
                characters[match.start() + found.start()] = MASK
    return "".join(characters)
