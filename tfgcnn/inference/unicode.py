"""What the tokenizer does with each character, as tables that are frozen with a model."""

import io
import zlib
from typing import NamedTuple

import numpy as np

from .roles import RoleTable

CODES = 0x110000
SIGMA, SMALL_SIGMA, FINAL_SIGMA = map(ord, "Σσς")


class Characters(NamedTuple):
    """Each has a value for every code point.

    Attributes:
        lower: its lower case.
        space, alone, mark: whether that matches the tokenizer's pattern of this name.
        cased, ignorable: whether it decides, or is passed over in deciding, if a sigma is final.
    """

    lower: np.ndarray
    space: np.ndarray
    alone: np.ndarray
    mark: np.ndarray
    cased: np.ndarray
    ignorable: np.ndarray


class UnicodeTables(NamedTuple):
    """All are int32, and code points are in rising order.

    Attributes:
        replaced: the code points that normalising replaces.
        starts, pool: where each one's replacement starts and ends, and all those end to end.
        marks, mark_classes: the combining marks, and each one's rank among those on one letter.
        upper, lower: the code points that have another lower case, and that.
        kind_starts, kinds: where each run of like code points starts, and a bit for each of the
            flags of `Characters`, from the lowest for `space`.
        role_starts, roles: the same for a `RoleTable`, with each role as its letter's code.
    """

    replaced: np.ndarray
    starts: np.ndarray
    pool: np.ndarray
    marks: np.ndarray
    mark_classes: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    kind_starts: np.ndarray
    kinds: np.ndarray
    role_starts: np.ndarray
    roles: np.ndarray

    @classmethod
    def from_bytes(cls, stored: bytes) -> "UnicodeTables":
        with np.load(io.BytesIO(stored), allow_pickle=False) as archive:
            return cls(*(archive[name] for name in cls._fields))

    def to_bytes(self) -> bytes:
        """A compressed NumPy archive."""
        stored = io.BytesIO()
        np.savez_compressed(stored, **self._asdict())
        return stored.getvalue()

    def checksum(self) -> int:
        return zlib.crc32(np.concatenate(self).astype("<i4").tobytes())

    def characters(self) -> Characters:
        lower = np.arange(CODES)
        lower[self.upper] = self.lower
        sizes = np.diff(self.kind_starts, append=CODES)
        bits = range(len(Characters._fields) - 1)
        return Characters(lower, *(np.repeat(self.kinds >> bit & 1 == 1, sizes) for bit in bits))

    def role_table(self, tokens: str) -> RoleTable:
        """For that --tokens."""
        if tokens == "whitespace":  # It splits only at ASCII's, and all else continues a word.
            return RoleTable([0, ord("\t"), ord("\r") + 1, ord(" "), ord("!")], "M M M")
        return RoleTable(self.role_starts.tolist(), "".join(map(chr, self.roles.tolist())))
