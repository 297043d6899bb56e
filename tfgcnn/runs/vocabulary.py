"""A run's vocabulary files: the words as a JSON list, in the order of their ids."""

from collections.abc import Sequence
from pathlib import Path

from tfgcnn.base import files


def keep_words(path: Path, words: Sequence[str]) -> None:
    """Stores a new run's words, or checks that a resumed run still gets the same."""
    if not path.exists():
        files.write_json(path, list(words))
    elif files.read_json(path) != list(words):
        raise files.damaged(path, "it is not the vocabulary of this data")


def read_words(path: Path) -> list[str]:
    words = files.read_json(path)
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise files.damaged(path, "it is not a list of words")
    return words
