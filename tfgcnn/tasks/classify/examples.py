"""A store's rows as a classifier takes them: tokens, and a label or the amounts of several."""

import dataclasses
import functools
from collections.abc import Sequence, Set

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.data.labels.known import OUT_OF_SCOPE, match_labels
from tfgcnn.engine.batches import UNPADDED, Unpadded, read_rows
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.engine.text.vocabulary import PADDING_ID, UNKNOWN_ID
from tfgcnn.tasks.rows import Part
from tfgcnn.tasks.token_store import TokenStore


@dataclasses.dataclass(frozen=True)
class Examples:
    """Some rows of a store, as one model sees them.

    Attributes:
        word_ids: the vocabulary's id for each of the store's words, and then padding.
        spellings: the same words as strings, if the model reads them.
        label_ids: the model's output for each of the store's labels, or a negative number.
        unseen_labels: the number of rows with each label that the model lacks.
        threshold: the --threshold that their metrics are for, or None for the model's own.
    """

    store: TokenStore
    rows: np.ndarray
    word_ids: np.ndarray
    spellings: tf.Tensor | None
    label_ids: np.ndarray
    unseen_labels: dict[str, int]
    outputs: int
    threshold: float | None = None

    @classmethod
    def of(
        cls, part: Part, lexicon: Lexicon, labels: Sequence[str], threshold: float | None = None
    ) -> "Examples":
        data, store, rows = part
        label_ids, unseen = match_labels(data, labels)
        word_ids = np.append(lexicon.ids(store.words), np.int32(PADDING_ID))
        spellings = tf.constant(utf8([*store.words, ""])) if lexicon.reads_spellings else None
        outputs = max(len(labels), 1)
        return cls(store, rows, word_ids, spellings, label_ids, unseen, outputs, threshold)

    def hiding(self, words: Set[str], number_id: int | None) -> "Examples":
        """For training: those words are read as long numbers."""
        is_hidden = [word in words for word in self.store.words]
        word_ids = np.where([*is_hidden, False], number_id or UNKNOWN_ID, self.word_ids)
        return dataclasses.replace(self, word_ids=word_ids)

    @property
    def sides(self) -> Sequence[Ragged]:
        return self.store.sides

    @property
    def spec(self) -> dict[str, tf.TensorSpec]:
        """A pair's tokens are [batch, 2, time]."""
        shape = [None, None] if len(self.sides) == 1 else [None, 2, None]
        spec = {"ids": tf.TensorSpec(shape, tf.int32), **self._target_spec}
        if self.spellings is not None:
            spec["spellings"] = tf.TensorSpec(shape, tf.string)
        return spec

    @property
    def _target_spec(self) -> dict[str, tf.TensorSpec]:
        spec = {"label": tf.TensorSpec([None], tf.int32)}
        if self.store.weights is not None:
            spec["weight"] = tf.TensorSpec([None], tf.float32)
        if self.store.amounts:
            spec["targets"] = tf.TensorSpec([None, self.outputs], tf.float64)
            spec["threshold"] = tf.TensorSpec([None], tf.float32)
        return spec

    def tokens(self, rows: tf.Tensor, shard: slice) -> dict[str, tf.Tensor]:
        """The batch without its targets."""
        specs = [UNPADDED] * len(self.sides)
        return self._looked_up(self._padded(read_rows(self._read_texts, specs, rows, shard)))

    def crops(self, rows: np.ndarray, starts: np.ndarray, length: int) -> dict[str, tf.Tensor]:
        """As `tokens`, for so many tokens from a place in each row's text."""
        [texts] = self.sides
        places = (texts.offsets[rows] + starts)[:, None] + np.arange(length)
        return self._looked_up(tf.constant(texts.values[places]))

    def batch(self, rows: tf.Tensor, shard: slice) -> dict[str, tf.Tensor]:
        def read(rows: np.ndarray, own: np.ndarray) -> tuple[list[Unpadded], dict[str, np.ndarray]]:
            return self._read_texts(rows, own), self._read_targets(rows[own])

        specs = [UNPADDED] * len(self.sides), self._target_spec
        texts, targets = read_rows(read, specs, rows, shard)
        return {**self._looked_up(self._padded(texts)), **targets}

    def _read_texts(self, rows: np.ndarray, own: np.ndarray) -> list[Unpadded]:
        width = self.store.lengths(rows).max()
        return [Unpadded.of(side, rows[own], width) for side in self.sides]

    def _read_targets(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        targets = {"label": self.labels(rows)}
        if self.store.weights is not None:
            targets["weight"] = self.weights(rows)
        if self.store.amounts:
            targets["targets"] = self.targets(rows)
            targets["threshold"] = np.full(len(rows), self.threshold or 0)
        return targets

    def _padded(self, texts: Sequence[Unpadded]) -> tf.Tensor:
        sides = [side.padded(len(self.store.words)) for side in texts]
        return sides[0] if len(sides) == 1 else tf.stack(sides, axis=1)

    def _looked_up(self, words: tf.Tensor) -> dict[str, tf.Tensor]:
        tokens = {"ids": tf.gather(self._word_ids, words)}
        if self.spellings is not None:
            tokens["spellings"] = tf.gather(self.spellings, words)
        return tokens

    @functools.cached_property
    def _word_ids(self) -> tf.Tensor:
        with tf.init_scope():  # Its first use may be inside a graph.
            return tf.constant(self.word_ids, tf.int32)

    def labels(self, rows: np.ndarray) -> np.ndarray:
        return self.label_ids[self.store.labels[rows]]

    def in_scope(self) -> "Examples":
        return dataclasses.replace(self, rows=self.rows[self.labels(self.rows) != OUT_OF_SCOPE])

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Returns float32 [rows]. Their mean over all of these examples is 1."""
        if self.store.weights is None:
            return np.ones(len(rows), np.float32)
        return (self.store.weights[rows] / self._mean_weight).astype(np.float32)

    @functools.cached_property
    def _mean_weight(self) -> float:
        assert self.store.weights is not None
        return float(self.store.weights[self.rows].mean())

    def weighted_targets(self, rows: np.ndarray) -> np.ndarray:
        return self.targets(rows) * self.weights(rows)[:, None]

    def target_sums(self) -> np.ndarray:
        """Each output's weighted targets, summed over the rows."""
        owners, labels, amounts = self.sparse_targets(self.rows)
        return np.bincount(labels, amounts * self.weights(self.rows)[owners], self.outputs)

    def targets(self, rows: np.ndarray) -> np.ndarray:
        """Returns float64 [rows, outputs]."""
        owners, labels, amounts = self.sparse_targets(rows)
        targets = np.zeros((len(rows), self.outputs))
        targets[owners, labels] = amounts
        return targets

    def sparse_targets(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each amount's place in `rows`, its output and its size. Unseen labels are left out."""
        store, owners = self.store, np.arange(len(rows))
        if store.amounts and store.amount_labels:
            owners = np.repeat(owners, store.amount_labels.lengths(rows))
            labels = self.label_ids[store.amount_labels.take(rows)]
            amounts = store.amounts.take(rows)
        else:
            labels, amounts = self.labels(rows), np.ones(len(rows))
        seen = labels >= 0
        return owners[seen], labels[seen], amounts[seen]
