"""A run's vocabulary files: the words as a JSON list, in the order of their ids."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path

from tfgcnn.base import files


def checksum_of(words: Sequence[str]) -> int:
    return zlib.crc32(json.dumps(list(words)).encode())


def read_words(path: Path) -> list[str]:
    words = files.read_json(path)
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise files.DamagedFile(path, "it is not a list of words")
    return words
