"""A run's lexicon on disk: the words as JSON, and a classifier's keys as arrays."""

from pathlib import Path
from typing import Any

import numpy as np

from tfgcnn.base import files
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.runs.folder import RunFolder


def keep_lexicon(folder: RunFolder, lexicon: Lexicon) -> None:
    """Stores a new run's lexicon, or checks that a resumed run still gets the same."""
    _keep_words(folder.vocabulary, lexicon.vocabulary)
    if lexicon.target_vocabulary.words:
        _keep_words(folder.target_vocabulary, lexicon.target_vocabulary)
    arrays = lexicon.arrays()
    if not folder.features.exists():
        if any(len(array) for array in arrays.values()):
            files.write_arrays(folder.features, arrays)
        return
    stored = read_lexicon(folder).arrays()
    if not all(np.array_equal(array, stored[name]) for name, array in arrays.items()):
        raise files.damaged(
            folder.features, "it does not fit this data, --embeddings and --init_from"
        )


def read_lexicon(folder: RunFolder, has_features: bool = True, translates: bool = False) -> Lexicon:
    words = _read_words(folder.vocabulary)
    if translates:
        return Lexicon(words, target_vocabulary=_read_words(folder.target_vocabulary))
    arrays: dict[str, Any] = {}
    if has_features or folder.features.exists():
        arrays = files.read_arrays(folder.features)
    try:
        return Lexicon(words, **arrays)
    except TypeError:
        raise files.damaged(folder.features, "it holds other arrays") from None


def _keep_words(path: Path, vocabulary: Vocabulary) -> None:
    if not path.exists():
        files.write_json(path, list(vocabulary.words))
    elif files.read_json(path) != list(vocabulary.words):
        raise files.damaged(path, "it is not the vocabulary of this data")


def _read_words(path: Path) -> Vocabulary:
    words = files.read_json(path)
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise files.damaged(path, "it is not a list of words")
    return Vocabulary(words)
