"""Everything that a model can look up: its words, and the keys of its other tables' rows."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfgcnn.base import files
from tfgcnn.engine.layers.weights import checksum
from tfgcnn.engine.text.long_numbers import FEWEST_DIGITS, LONG_NUMBER, digit_counts
from tfgcnn.engine.text.vocabulary import UNKNOWN_ID, Vocabulary
from tfgcnn.runs.checkpoints import Checkpoint
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.vocabulary import checksum_of, read_words

_ARRAYS = ("subwords", "pieces", "ngrams", "shares", "texts", "bigrams", "bounds", "labels")
# The weight that has a row for each key of an array.
_TABLES = {"subwords": "embedding.subwords", "pieces": "embedding.pieces", "ngrams": "linear.table"}


def _none() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """A language model has only the vocabulary. A translator has two, and `texts`.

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
        texts: int64, the sorted `text_key`s of the rows that it, or its warm start, trained on.
        target_vocabulary: the vocabulary of a translator's targets.
        rare_words: the words outside the vocabulary that are part of `ngrams` or `bigrams`, or None
            if the run did not store them. No checksum covers them, since no weight needs them.
    """

    vocabulary: Vocabulary
    subwords: np.ndarray = dataclasses.field(default_factory=_none)
    pieces: np.ndarray = dataclasses.field(default_factory=_none)
    ngrams: np.ndarray = dataclasses.field(default_factory=_none)
    shares: np.ndarray = dataclasses.field(default_factory=_none)
    texts: np.ndarray = dataclasses.field(default_factory=_none)
    target_vocabulary: Vocabulary = dataclasses.field(default_factory=lambda: Vocabulary([]))
    bigrams: np.ndarray = dataclasses.field(default_factory=_none)
    labels: np.ndarray = dataclasses.field(default_factory=_none)
    bounds: np.ndarray = dataclasses.field(default_factory=_none)
    rare_words: Sequence[str] | None = None

    @classmethod
    def read(cls, folder: RunFolder, checkpoint: Checkpoint, translates: bool) -> "Lexicon":
        """Reads the files that the checkpoint's weights belong to, and names any that is not."""
        sizes = {name: len(array) for name, array in checkpoint.arrays.items() if array.ndim}
        fields: dict[str, Any] = {"vocabulary": Vocabulary(read_words(folder.vocabulary))}
        if translates:
            fields["target_vocabulary"] = Vocabulary(read_words(folder.target_vocabulary))
        if sizes.keys() & _TABLES.values() or folder.features.exists():
            stored = files.read_arrays(folder.features)
            fields |= {name: stored[name] for name in _ARRAYS if name in stored}
            if "rare_words" in stored:
                fields["rare_words"] = json.loads(stored["rare_words"].tobytes())
        lexicon = cls(**fields)
        if checkpoint.lexicon:
            found = lexicon.checksums()
            wrong = [part for part in found if found[part] != checkpoint.lexicon.get(part)]
        else:
            wrong = lexicon._misfits(sizes, translates)
        if wrong:
            reason = f"it is not the one that {checkpoint.path.name} was trained with"
            raise files.DamagedFile(getattr(folder, wrong[0]), reason)
        return lexicon

    def _misfits(self, sizes: Mapping[str, int], translates: bool) -> list[str]:
        """For format 1, whose checkpoints have no checksums."""
        words = "encoder_embedding.table" if translates else "embedding.table"
        expected = [("vocabulary", words, self.vocabulary.size)]
        if translates:
            expected.append(("target_vocabulary", "embedding.table", self.target_vocabulary.size))
        for name, table in _TABLES.items():
            expected.append(("features", table, len(getattr(self, name))))
        return [part for part, table, size in expected if sizes.get(table, size) != size]

    def checksums(self) -> dict[str, int]:
        """Of each file's content, under that file's name in `RunFolder`."""
        return {
            "vocabulary": checksum_of(self.vocabulary.words),
            "target_vocabulary": checksum_of(self.target_vocabulary.words),
            "features": checksum(self.arrays()),
        }

    def keep(self, folder: RunFolder) -> None:
        """Writes its files. A resumed run has the same data, so this also mends a damaged one."""
        files.write_json(folder.vocabulary, list(self.vocabulary.words))
        if self.target_vocabulary.words:
            files.write_json(folder.target_vocabulary, list(self.target_vocabulary.words))
        if any(map(len, self.arrays().values())):
            arrays = self.arrays()
            if self.rare_words is not None:
                arrays["rare_words"] = np.frombuffer(json.dumps(self.rare_words).encode(), np.uint8)
            files.write_arrays(folder.features, arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _ARRAYS}

    @functools.cached_property
    def number_id(self) -> int | None:
        """The id of the long numbers outside the vocabulary, if the training texts had any."""
        number = int(self.vocabulary.ids([LONG_NUMBER])[0])
        return None if number == UNKNOWN_ID else number

    def ids(self, words: Sequence[str]) -> np.ndarray:
        """Those that `Featurizer` gives these tokens."""
        ids = self.vocabulary.ids(words)
        if self.number_id:
            ids[(ids == UNKNOWN_ID) & (digit_counts(words) >= FEWEST_DIGITS)] = self.number_id
        return ids

    @property
    def reads_spellings(self) -> bool:
        """Whether a word outside the vocabulary is more than the unknown word."""
        return any(map(len, (self.subwords, self.pieces, self.bigrams, self.ngrams)))
