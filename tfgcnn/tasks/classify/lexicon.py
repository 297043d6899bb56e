"""What a classifier looks up beside its words: the keys of its other tables' rows."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.lexicon import Lexicon, no_keys
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.runs.folder import RunFolder

_LOOKUPS = "subwords", "pieces", "bigrams", "ngrams", "shares", "labels", "bounds"


@dataclasses.dataclass(frozen=True)
class ClassifierLexicon(Lexicon):
    """Any of its arrays may be empty.

    Attributes:
        subwords: int64, the keys of the runs of characters that have a vector.
        pieces: int64, those of the words or word pieces that have a pretrained vector.
        bigrams: int64, those of the pairs of neighbouring characters that have a vector.
        ngrams: int64, those of the linear path's words, pairs of words and runs of characters.
        shares: float32, the share of the training texts that hold each of `ngrams`. One that only
            the validation rows hold has 0, and is passed over until a second fit adds those.
        labels: int32, if an n-gram has weights for only a few labels: the label of each weight, or
            -1 for one that is passed over.
        bounds: int32 [ngrams + 1], where each n-gram's `labels` start.
        rare_words: the words outside the vocabulary that are part of `ngrams` or `bigrams`, or None
            if the run did not store them.
        word_keys: `keys_of_words` as the run stored them. Whoever changes the words drops these.
    """

    subwords: np.ndarray = dataclasses.field(default_factory=no_keys)
    pieces: np.ndarray = dataclasses.field(default_factory=no_keys)
    bigrams: np.ndarray = dataclasses.field(default_factory=no_keys)
    ngrams: np.ndarray = dataclasses.field(default_factory=no_keys)
    shares: np.ndarray = dataclasses.field(default_factory=no_keys)
    labels: np.ndarray = dataclasses.field(default_factory=no_keys)
    bounds: np.ndarray = dataclasses.field(default_factory=no_keys)
    rare_words: Sequence[str] | None = None
    word_keys: np.ndarray | None = None

    @classmethod
    def of(cls, frozen: FrozenClassifier) -> "ClassifierLexicon":
        lookups: dict[str, Any] = {name: frozen.lookups[name] for name in (*_LOOKUPS, "word_keys")}
        vocabulary = Vocabulary(frozen.words)
        return cls(vocabulary, unicode=frozen.unicode, rare_words=frozen.rare_words, **lookups)

    @property
    def reads_spellings(self) -> bool:
        return any(map(len, (self.subwords, self.pieces, self.bigrams, self.ngrams)))

    def lookups(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _LOOKUPS}

    def keys_of_words(self) -> np.ndarray:
        """Those of "", the vocabulary and the rare words. Only TensorFlow can work them out."""
        if self.word_keys is not None:
            return self.word_keys
        from tfgcnn.tasks.classify.features.keys import word_keys

        return word_keys(utf8(["", *self.vocabulary.words, *(self.rare_words or ())])).numpy()

    @classmethod
    def _fields(cls, folder: RunFolder, stored: dict[str, np.ndarray]) -> dict[str, Any]:
        fields = super()._fields(folder, stored)
        fields |= {name: stored[name] for name in (*_LOOKUPS, "word_keys") if name in stored}
        if "rare_words" in stored:
            fields["rare_words"] = json.loads(stored["rare_words"].tobytes())
        return fields

    def _arrays(self) -> dict[str, np.ndarray]:
        return {**super()._arrays(), **self.lookups()}

    def _unchecked_arrays(self) -> dict[str, np.ndarray]:
        arrays = {**super()._unchecked_arrays(), "word_keys": self.keys_of_words()}
        if self.rare_words is not None:
            arrays["rare_words"] = np.frombuffer(json.dumps(self.rare_words).encode(), np.uint8)
        return arrays

    def _table_sizes(self) -> Mapping[str, tuple[str, int]]:
        return {
            **super()._table_sizes(),
            "embedding.subwords": ("features", len(self.subwords)),
            "embedding.pieces": ("features", len(self.pieces)),
            "linear.table": ("features", len(self.ngrams)),
        }
