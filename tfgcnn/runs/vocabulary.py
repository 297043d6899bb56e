"""A run's vocabulary files, which list the words in the order of their ids, and checksums."""

import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfgcnn.base import files


def checksum_of(words: Sequence[str]) -> int:
    return zlib.crc32(json.dumps(list(words)).encode())


def checksum_of_arrays(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), total)
    return total


def read_words(path: Path) -> list[str]:
    words = files.read_json(path)
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise files.DamagedFile(path, "it is not a list of words")
    return words
