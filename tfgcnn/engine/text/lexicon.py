"""Everything that a model can look up: its words, and the keys of its other tables' rows."""

import dataclasses
from typing import Any

import numpy as np

from tfgcnn.base import files
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.vocabulary import keep_words, read_words


def _none() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """A language model has only the vocabulary, and a translator that and `target_vocabulary`.

    Attributes:
        subwords: int64, the keys of the runs of characters that have a vector.
        pieces: int64, those of the words or word pieces that have a pretrained vector.
        ngrams: int64, those of the linear path's words, pairs of words and runs of characters.
        shares: float32, the share of the training texts that hold each of `ngrams`.
        texts: int64, the sorted `text_key`s of the rows that it, or its warm start, trained on.
        target_vocabulary: the vocabulary of a translator's targets.
    """

    vocabulary: Vocabulary
    subwords: np.ndarray = dataclasses.field(default_factory=_none)
    pieces: np.ndarray = dataclasses.field(default_factory=_none)
    ngrams: np.ndarray = dataclasses.field(default_factory=_none)
    shares: np.ndarray = dataclasses.field(default_factory=_none)
    texts: np.ndarray = dataclasses.field(default_factory=_none)
    target_vocabulary: Vocabulary = dataclasses.field(default_factory=lambda: Vocabulary([]))

    @classmethod
    def read(
        cls, folder: RunFolder, has_features: bool = True, translates: bool = False
    ) -> "Lexicon":
        words = Vocabulary(read_words(folder.vocabulary))
        if translates:
            return cls(words, target_vocabulary=Vocabulary(read_words(folder.target_vocabulary)))
        arrays: dict[str, Any] = {}
        if has_features or folder.features.exists():
            arrays = files.read_arrays(folder.features)
        try:
            return cls(words, **arrays)
        except TypeError:
            raise files.damaged(folder.features, "it holds other arrays") from None

    def keep(self, folder: RunFolder) -> None:
        """Stores a new run's lexicon, or checks that a resumed run still gets the same."""
        keep_words(folder.vocabulary, self.vocabulary.words)
        if self.target_vocabulary.words:
            keep_words(folder.target_vocabulary, self.target_vocabulary.words)
        arrays = self.arrays()
        if not folder.features.exists():
            if any(len(array) for array in arrays.values()):
                files.write_arrays(folder.features, arrays)
            return
        stored = Lexicon.read(folder).arrays()
        if not all(np.array_equal(array, stored[name]) for name, array in arrays.items()):
            raise files.damaged(
                folder.features, "it does not fit this data, --embeddings and --init_from"
            )

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def reads_spellings(self) -> bool:
        """Whether a word outside the vocabulary is more than the unknown word."""
        return bool(len(self.subwords) or len(self.pieces) or len(self.ngrams))
