"""What every source of pretrained vectors offers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Entry(NamedTuple):
    """The text that a vector stands for: a whole word, or a piece of one."""

    row: int
    text: str
    starts_word: bool
    ends_word: bool


class Vectors(Protocol):
    name: str
    channels: int

    def entries(self) -> Iterator[Entry]:
        """In the source's order, which puts common ones first."""

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Maps rising row numbers to float32 [rows, channels]."""

    def tokenizer_cuts(self, words: Sequence[str]) -> list[list[int]] | None:
        """The rows that the source's tokenizer gives each word, if it has a tokenizer."""
