"""A store's rows as a translator takes them: a source, and the tokens of its target."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.batches import UNPADDED, Unpadded, read_rows
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.engine.text.vocabulary import END_ID, PADDING_ID
from tfgcnn.tasks.lm.softmax import NO_TARGET
from tfgcnn.tasks.token_store import TokenStore
from tfgcnn.tasks.translate.names import MadeUpNames

_SAMPLES = 20


class Decoding(NamedTuple):
    beam_size: int
    max_new_tokens: int


@dataclasses.dataclass(frozen=True)
class Translations:
    """Some rows of a store, as one translator sees them.

    Attributes:
        source_ids, target_ids: each vocabulary's id for each of the store's words.
        decoding: how to find the outputs to judge, or None to judge only by the loss.
        names: what puts made-up names in training batches.
    """

    store: TokenStore
    rows: np.ndarray
    source_ids: np.ndarray
    target_ids: np.ndarray
    max_length: int
    decoding: Decoding | None
    names: MadeUpNames | None = None

    @property
    def sides(self) -> Sequence[Ragged]:
        return self.store.sides

    @property
    def spec(self) -> dict[str, tf.TensorSpec]:
        return dict.fromkeys(("source", "targets"), tf.TensorSpec([None, None], tf.int32))

    @property
    def samples(self) -> np.ndarray:
        """A few evenly spaced rows, to show."""
        return self.rows[:: max(len(self.rows) // _SAMPLES, 1)][:_SAMPLES]

    def batch(self, rows: tf.Tensor, shard: slice) -> dict[str, tf.Tensor]:
        source, target = read_rows(self._read, (UNPADDED, UNPADDED), rows, shard)
        source = source._replace(tokens=tf.gather(self.source_ids, source.tokens))
        target = target._replace(tokens=tf.gather(self.target_ids, target.tokens))
        places = tf.range(target.width)
        ended = tf.where(places == tf.expand_dims(target.lengths, 1), END_ID, NO_TARGET)
        # A target that is cut gets no end mark, or the model would learn to stop there.
        ended = tf.where(places <= self.max_length, ended, NO_TARGET)
        is_token = tf.sequence_mask(tf.minimum(target.lengths, self.max_length), target.width)
        targets = tf.where(is_token, target.padded(NO_TARGET), ended)
        return {"source": source.padded(PADDING_ID), "targets": targets}

    def tokens(self, row: int, side: int) -> list[str]:
        return [self.store.words[word] for word in self.sides[side].take(np.array([row]))]

    def _read(self, rows: np.ndarray, own: np.ndarray) -> tuple[Unpadded, Unpadded]:
        sources, targets = self.sides
        if self.names and (renamed := self.names.put_in(self.store.sides, rows)):
            (sources, targets), rows = renamed, np.arange(len(rows))
        longest_target = min(targets.lengths(rows).max(), self.max_length)
        return (
            Unpadded.of(sources, rows[own], sources.lengths(rows).max()),
            Unpadded.of(targets, rows[own], longest_target + 1),
        )
