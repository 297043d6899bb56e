"""What a model looks its tokens up in. A task adds its own tables in a subclass."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.text import unicode_tables
from tfgcnn.engine.text.long_numbers import LONG_NUMBER, could_be_long_numbers
from tfgcnn.engine.text.vocabulary import UNKNOWN_ID, Vocabulary
from tfgcnn.inference.unicode import UnicodeTables
from tfgcnn.runs.checkpoints import Checkpoint, Checkpoints
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.runs.vocabulary import checksum_of, checksum_of_arrays, read_words


def no_keys() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """A language model needs no more. Reading one needs no TensorFlow.

    Attributes:
        texts: int64, the sorted `text_key`s of the rows that it, or its warm start, trained on.
        unicode: the tables that its tokens were split with.
    """

    vocabulary: Vocabulary
    texts: np.ndarray = dataclasses.field(default_factory=no_keys)
    unicode: UnicodeTables = dataclasses.field(default_factory=unicode_tables.running_tables)

    @classmethod
    def with_best_weights(cls, folder: RunFolder, record: RunRecord) -> tuple[Self, Checkpoint]:
        """Reads a run's model. The weights of an unfinished one may be its latest."""
        source = folder.refit if record.refitted else folder
        checkpoints = Checkpoints(source.checkpoints)
        checkpoint = checkpoints.best() or (None if folder.finished else checkpoints.latest())
        if checkpoint is None:
            raise UserError(
                f"{checkpoints.best_path} is missing, so the run has no weights to use.",
                f"Train it with {arg('resume', True)} {arg('run_dir')}={folder.path}",
            )
        stored = files.read_arrays(source.features) if source.features.exists() else {}
        lexicon = cls(**cls._fields(source, stored))
        if wrong := lexicon._misfits(checkpoint):
            path = getattr(source, wrong[0])
            other = f"it is not the one that {checkpoint.path.name} was trained with"
            raise files.DamagedFile(path, other if path.exists() else "No such file or directory")
        return lexicon, checkpoint

    def checksums(self) -> dict[str, int]:
        """Of each file's content, under that file's name in `RunFolder`.

        Stored checkpoints have one for every file, whether or not their task has that file.
        """
        lists = {"vocabulary": (), "target_vocabulary": (), **self._word_lists()}
        checksums = {name: checksum_of(words) for name, words in lists.items()}
        return {**checksums, "features": checksum_of_arrays(self._arrays())}

    def keep(self, folder: RunFolder) -> None:
        """Writes its files. A resumed run has the same data, so this also mends a damaged one."""
        for name, words in self._word_lists().items():
            files.write_json(getattr(folder, name), list(words))
        files.write_arrays(folder.features, {**self._arrays(), **self._unchecked_arrays()})

    @functools.cached_property
    def number_id(self) -> int | None:
        """The id of the long numbers outside the vocabulary, if the training texts had any."""
        number = int(self.vocabulary.ids([LONG_NUMBER])[0])
        return None if number == UNKNOWN_ID else number

    def ids(self, words: Sequence[str]) -> np.ndarray:
        """Those that `Featurizer` gives these tokens."""
        ids = self.vocabulary.ids(words)
        if self.number_id:
            ids[(ids == UNKNOWN_ID) & could_be_long_numbers(words)] = self.number_id
        return ids

    @property
    def reads_spellings(self) -> bool:
        """Whether a word outside the vocabulary is more than the unknown word."""
        return False

    @classmethod
    def _fields(cls, folder: RunFolder, stored: dict[str, np.ndarray]) -> dict[str, Any]:
        """`stored` are the arrays of the folder's features."""
        return {
            "vocabulary": Vocabulary(read_words(folder.vocabulary)),
            "texts": stored.get("texts", no_keys()),
            "unicode": unicode_tables.tables_among(stored),
        }

    def _word_lists(self) -> dict[str, Sequence[str]]:
        return {"vocabulary": self.vocabulary.words}

    def _arrays(self) -> dict[str, np.ndarray]:
        return {"texts": self.texts}

    def _unchecked_arrays(self) -> dict[str, np.ndarray]:
        """No checksum covers these, since no weight needs them and older runs lack them."""
        return unicode_tables.as_arrays(self.unicode)

    def _table_sizes(self) -> Mapping[str, tuple[str, int]]:
        """For each weight that has a row for each of some file's entries: the file, and those."""
        return {"embedding.table": ("vocabulary", self.vocabulary.size)}

    def _misfits(self, checkpoint: Checkpoint) -> list[str]:
        """The files that the weights do not belong to. Format 1 has no checksums to tell by."""
        if expected := checkpoint.lexicon:
            return [name for name, own in self.checksums().items() if own != expected.get(name)]
        return [
            name
            for table, (name, size) in self._table_sizes().items()
            if table in checkpoint.arrays and len(checkpoint.arrays[table]) != size
        ]
