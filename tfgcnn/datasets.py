"""From a `tf.data.Dataset` of strings to batches for Keras, by the stages that the trainer uses.

Each function reads its dataset once, when it is called. That may be batched or not, and hold
strings, (text, label) pairs, or dicts with "text" and "label". The ids are kept in a temporary file
and memory-mapped, so the text may be larger than memory.
"""

# ruff: noqa: E402
from tfgcnn.base.tf_setup import load_tensorflow

load_tensorflow()

import contextlib
import dataclasses
import functools
import itertools
import numbers
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import utf8
from tfgcnn.engine.batches import UNPADDED, ShuffledBatches, Unpadded, read_rows
from tfgcnn.engine.task import Batches, Tensors
from tfgcnn.engine.text import cache, tokenizer, vocabulary
from tfgcnn.engine.text.chunks import through
from tfgcnn.engine.text.counting import commonest, count_chunk
from tfgcnn.engine.text.featurizer import word_table
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.engine.text.user_datasets import labelled_chunks, text_chunks
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, PADDING_ID
from tfgcnn.tasks.lm.corpus_store import without_marks
from tfgcnn.tasks.lm.running import END_MARK, UNKNOWN_WORD
from tfgcnn.tasks.lm.text import RunningText
from tfgcnn.tasks.lm.windows import ShuffledWindows, cut_windows, places_of

__all__ = ["Vocabulary", "build_vocabulary", "labelled", "windows"]

_TOKENS = ("word", "whitespace", "char")
_as_written = tf.autograph.experimental.do_not_convert


@dataclasses.dataclass(frozen=True)
class Vocabulary(vocabulary.Vocabulary):
    """Numbers `words` from 2. Id 0 is padding, or a language model's line end; 1 is unknown."""

    tokens: str = "word"

    def __len__(self) -> int:
        """The number of ids."""
        return self.size

    def __repr__(self) -> str:
        return f"<Vocabulary of {self.size:,} ids, tokens={self.tokens!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out the lookup table, which cannot be pickled."""
        return type(self), (self.words, self.tokens)

    def encode(self, texts: Sequence[str] | tf.Tensor) -> tf.Tensor:
        """Maps strings to int32 [batch, time], padded with 0. It works in `Dataset.map` too."""
        ids = self._ids(tf.reshape(tf.convert_to_tensor(texts, tf.string), [-1]))
        return ids.to_tensor(PADDING_ID, shape=tf.maximum(ids.bounding_shape(), [0, 1]))

    def decode(self, ids: Any) -> Any:
        """Maps ids to lists of words, nested alike. Id 0 is a line end, and id 1 is "<unk>"."""
        return self._spellings[np.asarray(ids, np.int64)].tolist()

    def save(self, path: str | Path) -> None:
        """Writes a JSON file."""
        files.write_json(Path(path), {"tokens": self.tokens, "words": list(self.words)})

    @classmethod
    def load(cls, path: str | Path) -> "Vocabulary":
        advice = "Give a file that Vocabulary.save wrote."
        try:
            stored = files.read_json(Path(path))
        except files.DamagedFile as error:
            raise UserError(error.problem, advice) from None
        match stored:
            case {"tokens": tokens, "words": list(words)} if tokens in _TOKENS:
                return cls(words, tokens)
        raise UserError(f"{path} is not a saved vocabulary.", advice)

    def _ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        tokens = tokenizer.split(texts, self.tokens)
        return tokens.with_values(self._table.lookup(tokens.values))

    @functools.cached_property
    def _table(self) -> tf.lookup.StaticHashTable:
        with tf.init_scope():  # Its first use may be inside a graph.
            return word_table(tf.constant(utf8(self.words)), FIRST_WORD_ID)

    @functools.cached_property
    def _spellings(self) -> np.ndarray:
        return np.array([END_MARK, UNKNOWN_WORD, *self.words], object)


def build_vocabulary(
    texts: tf.data.Dataset, size: int = 20_000, *, min_count: int = 1, tokens: str = "word"
) -> Vocabulary:
    """Keeps the commonest tokens. The counts are exact, and are merged on disk.

    Args:
        size: the most ids, padding and unknown included.
        min_count: how often a token must occur.
        tokens: "word", "whitespace" or "char", as for `--tokens`.
    """
    _check_at_least(FIRST_WORD_ID + 1, size=size)
    _check_at_least(1, min_count=min_count)
    if tokens not in _TOKENS:
        raise UserError(f"tokens is {tokens!r}.", f"Choose from {', '.join(_TOKENS)}.")
    counted = through(
        text_chunks(texts), lambda chunk: count_chunk(tokenizer.split(chunk, tokens).values)
    )
    counts = (without_marks(words, times) for words, times in counted)
    words = commonest(counts, int(size) - FIRST_WORD_ID, int(min_count))
    if not words:
        raise UserError(
            f"texts has no token with a count of {min_count} or more.",
            "Check that it holds text, or lower min_count.",
        )
    return Vocabulary([word.decode() for word in words], tokens)


def labelled(
    pairs: tf.data.Dataset,
    vocabulary: Vocabulary,
    batch_size: int = 64,
    *,
    shuffle: bool = True,
    seed: int = 0,
    max_length: int | None = None,
) -> tf.data.Dataset:
    """Gives batches of (ids, labels). The ids are int32 [batch, time], padded with 0.

    Args:
        pairs: (text, label). A label is a number, or numbers of a fixed shape.
        shuffle: each pass has a new order, and a batch has texts of similar length. False keeps
            the order of `pairs`, as evaluation and prediction need.
        max_length: cuts each text after so many tokens.
    """
    _check_at_least(1, batch_size=batch_size)
    _check_at_least(0, seed=seed)
    if max_length is not None:
        _check_at_least(1, max_length=max_length)

    def encode(texts: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, ...]:
        ids = vocabulary._ids(texts)[:, :max_length]
        return ids.values, ids.row_lengths(), labels

    ids, lengths, labels = _stored(labelled_chunks(pairs), encode, "pairs")
    texts = Ragged(ids, np.concatenate([[0], np.cumsum(lengths)]))
    examples = _Labelled((texts,), np.arange(len(labels)), labels)

    @_as_written
    def load(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        batch = examples.batch(rows, slice(None))
        return batch["ids"], batch["label"]

    if shuffle:
        plans = _epochs(ShuffledBatches(examples, batch_size, seed), [None])
    else:
        plans = tf.data.Dataset.range(len(labels)).batch(batch_size)
    return plans.map(load).prefetch(2)


def windows(
    texts: tf.data.Dataset,
    vocabulary: Vocabulary,
    length: int = 64,
    batch_size: int = 16,
    *,
    shuffle: bool = True,
    seed: int = 0,
) -> tf.data.Dataset:
    """Gives batches of (ids, the next ids), both int32 [batch, time], for a language model.

    The texts are joined, and each line ends with id 0.

    Args:
        shuffle: each pass cuts at a new offset and in a new order, and fills its last window from
            its first. False keeps the order, and has each token as a target exactly once: those
            that are left over make a last batch of one shorter window.
    """
    _check_at_least(1, length=length, batch_size=batch_size)
    _check_at_least(0, seed=seed)
    running_text = RunningText(vocabulary, vocabulary.tokens)

    def encode(lines: tf.Tensor) -> tuple[tf.Tensor]:
        is_ended = tf.strings.substr(" " + lines, -1, 1) == END_MARK
        return (running_text.ids(tf.where(is_ended, lines, lines + END_MARK)).values,)

    (ids,) = _stored(text_chunks(texts), encode, "texts")
    if shuffle:
        shuffled = ShuffledWindows(ids, batch_size, length, seed)
        cut = _as_written(lambda plan: shuffled.cut(plan[:, 0]))
        return _epochs(shuffled, [None, 3]).map(cut).prefetch(2)

    def in_order(start: int, stop: int, length: int) -> tf.data.Dataset:
        starts = tf.data.Dataset.range(start, stop, length).batch(batch_size)
        return starts.map(_as_written(lambda batch: cut_windows(ids, places_of(batch, length))))

    left_over = len(ids) % length
    batches = in_order(0, len(ids) - left_over, length)
    if left_over:
        batches = batches.concatenate(in_order(len(ids) - left_over, len(ids), left_over))
    return batches.prefetch(2)


@dataclasses.dataclass(frozen=True)
class _Labelled:
    """The `Rows` of `labelled`."""

    sides: tuple[Ragged]
    rows: np.ndarray
    labels: np.ndarray

    @property
    def spec(self) -> dict[str, tf.TensorSpec]:
        label = tf.TensorSpec([None, *self.labels.shape[1:]], self.labels.dtype)
        return {"ids": tf.TensorSpec([None, None], tf.int32), "label": label}

    def batch(self, rows: tf.Tensor, shard: slice) -> Tensors:
        texts, labels = read_rows(self._read, (UNPADDED, self.spec["label"]), rows, shard)
        return {"ids": texts.padded(PADDING_ID), "label": labels}

    def _read(self, rows: np.ndarray, own: np.ndarray) -> tuple[Unpadded, np.ndarray]:
        # Stock layers fail on a time axis of 0, which a batch of empty texts would have.
        longest = max(self.sides[0].lengths(rows).max(), 1)
        return Unpadded.of(self.sides[0], rows[own], longest), self.labels[rows[own]]


def _stored(chunks: tf.data.Dataset, stage: Callable[..., Any], name: str) -> list[np.ndarray]:
    """Joins each of the arrays that `stage` makes of the chunks in a memory-mapped file."""
    encoded = through(chunks, stage)
    first = next(encoded, None)
    if first is None:
        raise UserError(f"{name} is empty.", "Give a dataset that has some texts.")

    def paths(folder: Path) -> Iterator[Path]:
        return (folder / str(number) for number in range(len(first)))

    def write(folder: Path) -> None:
        with contextlib.ExitStack() as stack:
            opened = [stack.enter_context(path.open("wb")) for path in paths(folder)]
            for arrays in itertools.chain([first], encoded):
                for file, array in zip(opened, arrays, strict=True):
                    file.write(array.tobytes())

    def mapped(path: Path, like: np.ndarray) -> np.ndarray:
        flat = cache.mapped(path, like.dtype, path.stat().st_size // like.itemsize)
        return flat.reshape(-1, *like.shape[1:])

    return cache.temporary(write, lambda folder: list(map(mapped, paths(folder), first)))


def _epochs(batches: Batches, shape: list[int | None]) -> tf.data.Dataset:
    """The plans of one epoch's batches. Each pass over it is the next epoch."""
    epochs = itertools.count()

    def next_epoch() -> np.ndarray:
        first = next(epochs) * batches.per_epoch
        # The short batch goes last: on several replicas, Keras fails or logs NaN if it is first.
        steps = sorted(range(first, first + batches.per_epoch), key=batches.size, reverse=True)
        return np.array(steps, np.int64)

    @_as_written
    def steps(_: tf.Tensor) -> tf.data.Dataset:
        found = tf.numpy_function(next_epoch, [], tf.int64)
        return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(found, [None]))

    @_as_written
    def plan(step: tf.Tensor) -> tf.Tensor:
        found = tf.numpy_function(lambda step: batches.plan(int(step)), [step], tf.int64)
        return tf.ensure_shape(found, shape)

    plans = tf.data.Dataset.range(1).flat_map(steps).map(plan)
    return plans.apply(tf.data.experimental.assert_cardinality(batches.per_epoch))


def _check_at_least(least: int, **arguments: Any) -> None:
    for name, value in arguments.items():
        if not isinstance(value, numbers.Integral) or value < least:
            raise UserError(f"{name} is {value!r}.", f"Give a whole number of at least {least}.")
