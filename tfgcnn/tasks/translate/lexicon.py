"""A translator's two vocabularies."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.vocabulary import read_words


@dataclasses.dataclass(frozen=True)
class TranslatorLexicon(Lexicon):
    """Its `vocabulary` is that of the sources."""

    target_vocabulary: Vocabulary = dataclasses.field(kw_only=True)

    @classmethod
    def _fields(cls, folder: RunFolder, stored: dict[str, np.ndarray]) -> dict[str, Any]:
        fields = super()._fields(folder, stored)
        return {**fields, "target_vocabulary": Vocabulary(read_words(folder.target_vocabulary))}

    def _word_lists(self) -> dict[str, Sequence[str]]:
        return {**super()._word_lists(), "target_vocabulary": self.target_vocabulary.words}

    def _table_sizes(self) -> Mapping[str, tuple[str, int]]:
        return {
            "encoder_embedding.table": ("vocabulary", self.vocabulary.size),
            "embedding.table": ("target_vocabulary", self.target_vocabulary.size),
        }
