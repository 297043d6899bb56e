"""Texts with their teacher's vectors, both read from disk a batch at a time."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.engine.batches import read_rows
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.encoder.pieces import Pieces


@dataclasses.dataclass(frozen=True)
class TeacherVectors:
    """What the teacher adds to a run's data.

    Attributes:
        size, fingerprint: for the run's record, as any of its data has them.
        of_words: float16 [words, channels], for the words of `pieces`.
        of_texts: the same for the rows of each split, memory-mapped.
    """

    size: int
    fingerprint: str
    pieces: Pieces
    of_words: np.ndarray
    of_texts: Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class EncoderExamples:
    """`vectors` has a row for each row of the store that `texts` reads."""

    texts: Examples
    vectors: np.ndarray

    @property
    def sides(self) -> Sequence[Ragged]:
        return self.texts.sides

    @property
    def rows(self) -> np.ndarray:
        return self.texts.rows

    @property
    def spec(self) -> dict[str, tf.TensorSpec]:
        tokens = {name: self.texts.spec[name] for name in ("ids", "spellings")}
        return {**tokens, "vectors": tf.TensorSpec([None, self.vectors.shape[1]], tf.float32)}

    def batch(self, rows: tf.Tensor, shard: slice) -> dict[str, tf.Tensor]:
        def read(rows: np.ndarray, own: np.ndarray) -> np.ndarray:
            return self.vectors[rows[own]]

        vectors = read_rows(read, self.spec["vectors"], rows, shard)
        return {**self.texts.tokens(rows, shard), "vectors": vectors}
