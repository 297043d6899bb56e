"""Rows of a token store to padded batches of similar length."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.data.labels import label_key
from tfgcnn.data.survey import Survey, utf8
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.store import TokenStore
from tfgcnn.text.vocabulary import PADDING_ID

UNSEEN_LABEL = -1
EVALUATION_BATCH = 256
# Rows are sorted by length within pools of this many batches. Larger pools waste less on padding;
# smaller ones mix the rows better from one epoch to the next.
_POOL_BATCHES = 100
# Outside training a batch of long texts is made smaller, to bound its memory.
_MOST_POSITIONS = 1 << 16


@dataclasses.dataclass(frozen=True)
class Examples:
    """Some rows of a store, as one model sees them.

    Attributes:
        word_ids: the vocabulary's id for each of the store's words.
        spellings: the store's words and then padding, as bytes, if the model reads them.
        label_ids: the model's output for each of the store's labels, or UNSEEN_LABEL.
        unseen_labels: the number of rows with each label that the model lacks.
    """

    store: TokenStore
    rows: np.ndarray
    word_ids: np.ndarray
    spellings: np.ndarray | None
    label_ids: np.ndarray
    unseen_labels: dict[str, int]

    @classmethod
    def of(
        cls, data: Survey, store: TokenStore, lexicon: Lexicon, labels: Sequence[str]
    ) -> "Examples":
        """Takes every row."""
        label_ids, unseen = match_labels(data, labels)
        word_ids = lexicon.vocabulary.ids(store.words)
        spellings = np.array(utf8([*store.words, ""]), object) if lexicon.reads_spellings else None
        return cls(store, np.arange(data.size), word_ids, spellings, label_ids, unseen)

    def labels(self, rows: np.ndarray) -> np.ndarray:
        return self.label_ids[self.store.labels[rows]]

    def batch(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        lengths = self.store.lengths(rows)
        real = np.arange(bucket_length(int(lengths.max()))) < lengths[:, None]
        words = np.full(real.shape, -1, np.int32)
        words[real] = self.store.take(rows)
        ids = np.full(real.shape, PADDING_ID, np.int32)
        ids[real] = self.word_ids[words[real]]
        spelled = {} if self.spellings is None else {"spellings": self.spellings[words]}
        return {"ids": ids, **spelled, "label": self.labels(rows)}


def match_labels(data: Survey, labels: Sequence[str]) -> tuple[np.ndarray, dict[str, int]]:
    """Returns the `label_ids` and `unseen_labels` of `Examples`."""
    known = {label_key(label): number for number, label in enumerate(labels)}
    own = {name: known.get(label_key(name), UNSEEN_LABEL) for name in data.label_counts}
    unseen = {name: data.label_counts[name] for name in own if own[name] == UNSEEN_LABEL}
    return np.array(list(own.values()), np.int32), unseen


def bucket_length(length: int) -> int:
    """Rounds up by under a sixteenth, since oneDNN compiles its kernels anew for each shape."""
    step = 1 << max(length.bit_length() - 5, 0)
    return -(-length // step) * step


def group_by_length(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Splits the indices of `lengths` into batches of similar length and bounded area."""
    order = np.argsort(-lengths, kind="stable")
    bounds = [0]
    while bounds[-1] < len(order):
        longest = max(int(lengths[order[bounds[-1]]]), 1)
        bounds.append(bounds[-1] + max(min(batch_size, _MOST_POSITIONS // longest), 1))
    return [order[start:end] for start, end in itertools.pairwise(bounds)]


class LabelledBatches:
    """What a classifier's training and evaluation `Batches` share.

    Their metrics say what abstaining below `threshold` would do, unless that is 0.
    """

    def __init__(self, examples: Examples, threshold: float = 0.0) -> None:
        self.examples, self.threshold = examples, threshold
        self.spec = {
            "ids": tf.TensorSpec([None, None], tf.int32),
            "label": tf.TensorSpec([None], tf.int32),
        }
        if examples.spellings is not None:
            self.spec["spellings"] = tf.TensorSpec([None, None], tf.string)


class ShuffledBatches(LabelledBatches):
    """Training batches: each epoch has every row once, in an order set by the seed."""

    def __init__(self, examples: Examples, batch_size: int, seed: int) -> None:
        super().__init__(examples)
        self.per_epoch = math.ceil(len(examples.rows) / batch_size)
        self._plan = functools.lru_cache(maxsize=1)(
            functools.partial(_plan_epoch, examples, batch_size, seed)
        )

    def __call__(self, step: int) -> Mapping[str, np.ndarray]:
        return self.examples.batch(self.rows(step))

    def rows(self, step: int) -> np.ndarray:
        epoch, number = divmod(step, self.per_epoch)
        return self._plan(epoch)[number]


def _plan_epoch(examples: Examples, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    random = np.random.RandomState([seed, epoch])
    rows = random.permutation(examples.rows)
    # The short batch is cut before sorting. Otherwise it would always hold the longest texts.
    short, rows = np.split(rows, [len(rows) % batch_size])
    batches = [short] if len(short) else []
    full = len(rows) // batch_size
    if full:
        # Small data gets several pools too, or every epoch would have the same batches.
        pools = max(math.ceil(full / _POOL_BATCHES), min(full, 2))
        for pool in np.array_split(rows.reshape(full, batch_size), pools):
            flat = pool.ravel()
            by_length = flat[np.argsort(examples.store.lengths(flat), kind="stable")]
            batches.extend(by_length.reshape(pool.shape))
    return [batches[index] for index in random.permutation(len(batches))]


class OrderedBatches(LabelledBatches):
    """Evaluation batches: every row once, longest first."""

    def __init__(self, examples: Examples, batch_size: int, threshold: float = 0.0) -> None:
        super().__init__(examples, threshold)
        self._groups = group_by_length(examples.store.lengths(examples.rows), batch_size)
        self.per_epoch = len(self._groups)

    def __call__(self, step: int) -> Mapping[str, np.ndarray]:
        return self.examples.batch(self.examples.rows[self._groups[step]])
