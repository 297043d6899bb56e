"""A run's lexicon on disk: the words as JSON, and a classifier's keys as arrays."""

import numpy as np

from tfgcnn import files
from tfgcnn.runs.folder import RunFolder
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.vocabulary import Vocabulary


def keep_lexicon(folder: RunFolder, lexicon: Lexicon) -> None:
    """Stores a new run's lexicon, or checks that a resumed run still gets the same."""
    words, arrays = list(lexicon.vocabulary.words), lexicon.arrays()
    if not folder.vocabulary.exists():
        files.write_json(folder.vocabulary, words)
    elif files.read_json(folder.vocabulary) != words:
        raise files.damaged(folder.vocabulary, "it is not the vocabulary of this data")
    if not folder.features.exists():
        if any(len(array) for array in arrays.values()):
            files.write_arrays(folder.features, arrays)
        return
    stored = read_lexicon(folder).arrays()
    if not all(np.array_equal(array, stored[name]) for name, array in arrays.items()):
        raise files.damaged(
            folder.features, "it does not fit this data, --embeddings and --init_from"
        )


def read_lexicon(folder: RunFolder, has_features: bool = True) -> Lexicon:
    words = files.read_json(folder.vocabulary)
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise files.damaged(folder.vocabulary, "it is not a list of words")
    arrays = files.read_arrays(folder.features) if has_features or folder.features.exists() else {}
    try:
        return Lexicon(Vocabulary(words), **arrays)
    except TypeError:
        raise files.damaged(folder.features, "it holds other arrays") from None
