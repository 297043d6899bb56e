"""Everything that a model can look up: its words, and the keys of its other tables' rows."""

import dataclasses

import numpy as np

from tfgcnn.engine.text.vocabulary import Vocabulary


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

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def reads_spellings(self) -> bool:
        """Whether a word outside the vocabulary is more than the unknown word."""
        return bool(len(self.subwords) or len(self.pieces) or len(self.ngrams))
