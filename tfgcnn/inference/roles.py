"""What each character is to the tokenizer, as a table that an .onnx file can carry."""

import bisect
import json
from collections.abc import Iterable
from typing import NamedTuple


class RoleTable(NamedTuple):
    """Runs of code points that have one role.

    A role is a space, L for a letter, M for a mark, ' for an apostrophe, or A for a character
    that stands alone.
    """

    starts: list[int]
    roles: str

    @classmethod
    def from_json(cls, stored: str | bytes) -> "RoleTable":
        return cls(**json.loads(stored))

    def to_json(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))

    def look_up(self, characters: Iterable[str]) -> dict[int, str]:
        codes = map(ord, characters)
        return {code: self.roles[bisect.bisect(self.starts, code) - 1] for code in codes}
