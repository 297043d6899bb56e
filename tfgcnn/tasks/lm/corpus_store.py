"""A corpus tokenized once into one flat, memory-mapped array of ids.

The text is tokenized in blocks, each numbered by its own list of spellings. Those lists stay on
disk, so memory does not grow with the corpus. Once the vocabulary is known, each block is
renumbered.
"""

import dataclasses
import hashlib
import io
import itertools
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.base.liveness import report_progress
from tfgcnn.base.log import listed, logger, progress
from tfgcnn.data.corpus import Corpus
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.text import cache
from tfgcnn.engine.text.chunks import piped
from tfgcnn.engine.text.counting import commonest, count_chunk
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.engine.text.tokenizer import NOT_UTF8
from tfgcnn.engine.text.vocabulary import END_ID, FIRST_WORD_ID, UNKNOWN_ID, Vocabulary
from tfgcnn.settings.data_flags import MOST_VALID_TOKENS, VALID_FRACTION
from tfgcnn.settings.task_flags import SMALL_CORPUS_TOKENS, TextConfig
from tfgcnn.tasks.lm.running import END_MARK, UNKNOWN_WORD, split_running_text
from tfgcnn.tasks.lm.spelling import Spelling
from tfgcnn.tasks.lm.subwords import MOST_WORDS, Subwords, learn_pieces

FEWEST_VALID_TOKENS = 20
_LAYOUT = 2
_BLOCK_CHARACTERS = 1 << 19
_MARKS = {END_MARK.encode(): END_ID, UNKNOWN_WORD.encode(): UNKNOWN_ID}
# Matches up to the last character that a block can start with without splitting a token.
_UP_TO_A_BREAK = {
    "char": re.compile(r".*(?=.)", re.DOTALL),
    "subword": re.compile(r".*(?:\n|[^ \t\n\f\r](?= ))", re.DOTALL),
    "whitespace": re.compile(r".*(?=[ \t\n])", re.DOTALL),
    "word": re.compile(r".*(?=[ \t\n\u0e01-\u0e2e\u4e00-\u9fa5])", re.DOTALL),
}


@dataclasses.dataclass(frozen=True)
class CorpusStore:
    """A training corpus.

    Attributes:
        vocabulary: of `train` alone.
        train: int32 [tokens].
        held_out: int32 [tokens], the corpus's tail; perhaps empty.
        counts: int64 [ids], how often each id is in `train`.
    """

    vocabulary: Vocabulary
    train: np.ndarray
    held_out: np.ndarray
    counts: np.ndarray


class Encoded(NamedTuple):
    """A corpus's int32 [tokens], its size in UTF-8, and the nats that spell its unknown tokens."""

    ids: np.ndarray
    bytes: int
    spelling_loss: float


def training_store(
    corpus: Corpus,
    config: TextConfig,
    valid_fraction: float | None,
    keep: bool,
    group: WorkerGroup = ALONE,
) -> CorpusStore:
    """Holds out the tail and builds the vocabulary from the rest. `keep` uses the cache."""

    def build(folder: Path) -> None:
        blocks = _tokenized(folder, corpus, config.tokens, group if keep else ALONE)
        if blocks is None:
            return
        cut = _cut(blocks, valid_fraction)
        vocabulary = _vocabulary(blocks.counts(cut), cut, config)
        counts = blocks.renumber(_encoder(vocabulary, config.tokens), vocabulary.size, cut)
        index = {"tokens": blocks.total, "counts": counts.tolist(), "words": vocabulary.words}
        (folder / "index.json").write_text(json.dumps(index), encoding="ascii")

    if not keep:
        return cache.temporary(build, _read)
    choices = config.tokens, config.vocab_size, config.min_count, config.near_copies
    key = _LAYOUT, *choices, valid_fraction
    return cache.cached(f"corpus {key} {corpus.fingerprint}", build, _read, group)


def encoded(
    corpus: Corpus, kind: str, vocabulary: Vocabulary, group: WorkerGroup = ALONE
) -> Encoded:
    """A lone process leaves nothing on disk; workers share the cache."""

    def build(folder: Path) -> None:
        if blocks := _tokenized(folder, corpus, kind, group):
            loss = 0.0 if kind == "subword" else blocks.spelling_loss(vocabulary)
            blocks.renumber(_encoder(vocabulary, kind), vocabulary.size, 0)
            (folder / "sizes").write_text(json.dumps([blocks.total, blocks.bytes, loss]))

    def read(folder: Path) -> Encoded:
        tokens, *rest = json.loads((folder / "sizes").read_text())
        return Encoded(cache.mapped(folder / "ids", "<i4", tokens), *rest)

    if group is ALONE:
        return cache.temporary(build, read)
    known = hashlib.sha256(NOT_UTF8.join(utf8(vocabulary.words))).hexdigest()
    return cache.cached(f"ids {_LAYOUT} {kind} {known} {corpus.fingerprint}", build, read, group)


def without_marks(words: Iterable[bytes], times: np.ndarray) -> dict[bytes, int]:
    """A chunk's counts, less those of the marks, which have ids of their own."""
    counts = dict(zip(words, times.tolist(), strict=True))
    for mark in _MARKS:
        counts.pop(mark, None)
    return counts


def _read(folder: Path) -> CorpusStore:
    index = json.loads((folder / "index.json").read_bytes())
    ids, counts = cache.mapped(folder / "ids", "<i4", index["tokens"]), np.array(index["counts"])
    train, held_out = np.split(ids, [counts.sum()])
    return CorpusStore(Vocabulary(index["words"]), train, held_out, counts)


def _vocabulary(counts: Iterator[dict[bytes, int]], tokens: int, config: TextConfig) -> Vocabulary:
    if config.tokens == "subword":
        return learn_pieces(commonest(counts, MOST_WORDS, 1), config)
    # Unless some words are unknown in training, the model learns that none ever will be.
    rare_are_unknown = config.tokens == "word" and tokens > SMALL_CORPUS_TOKENS
    min_count = config.min_count or (2 if rare_are_unknown else 1)
    return Vocabulary([word.decode() for word in commonest(counts, config.vocab_size, min_count)])


def _encoder(vocabulary: Vocabulary, kind: str) -> Callable[[list[bytes]], Ragged]:
    """Gives a function from words to each one's ids."""
    if kind == "subword":
        return Subwords(vocabulary).of_words
    numbered = enumerate(utf8(vocabulary.words), FIRST_WORD_ID)
    known = _MARKS | {word: number for number, word in numbered}

    def encode(words: list[bytes]) -> Ragged:
        ids = np.array([known.get(word, UNKNOWN_ID) for word in words], np.int32)
        return Ragged(ids, np.arange(len(words) + 1))

    return encode


def _tokenized(folder: Path, corpus: Corpus, kind: str, group: WorkerGroup) -> "_Blocks | None":
    """Each worker takes a run of the shards. The chief joins their blocks, and alone gets them."""

    def split(text: tf.Tensor) -> tuple[tf.Tensor, ...]:
        distinct, places = tf.unique(split_running_text(tf.expand_dims(text, 0), kind).values)
        return tf.strings.reduce_join(distinct, separator=NOT_UTF8), places, tf.strings.length(text)

    def path(name: str, rank: int) -> Path:
        return folder / (f"{name}-{rank}" if rank else name)

    share, sizes, total = corpus.part(group.rank, group.size), [], 0
    blocks = progress(_whole_tokens(share, kind), "Tokenizing", "character", share.characters, len)
    texts = (utf8([text])[0] for text in blocks)
    with (
        path("ids", group.rank).open("wb") as ids,
        path("spellings", group.rank).open("wb") as words,
    ):
        for joined, places, size in piped(texts, tf.TensorSpec([], tf.string), split):
            total += int(size)
            if len(places):
                ids.write(places.astype("<i4").tobytes())
                sizes.append((len(places), words.write(joined)))
    everyones = group.gather((share.characters, sizes, total))
    if not group.is_chief:
        return None
    if group.size > 1:
        shares = listed([f"{characters:,}" for characters, *_ in everyones])
        logger.info(f"{corpus.name}: the workers tokenized {shares} characters.")
    for name, rank in itertools.product(("ids", "spellings"), range(1, group.size)):
        with path(name, 0).open("ab") as whole, path(name, rank).open("rb") as part:
            shutil.copyfileobj(part, whole)
        path(name, rank).unlink()
        report_progress()
    sizes = [size for _, own, _ in everyones for size in own]
    return _Blocks(folder, sizes, sum(total for *_, total in everyones))


class _Blocks:
    def __init__(self, folder: Path, sizes: list[tuple[int, int]], text_bytes: int) -> None:
        """`sizes` are each block's tokens, and bytes of spellings."""
        self._ids, self._spellings, self._sizes = folder / "ids", folder / "spellings", sizes
        self.total, self.bytes = sum(tokens for tokens, _ in sizes), text_bytes

    def each(self, start: int, stop: int) -> Iterator[tuple[int, list[bytes], np.ndarray]]:
        """Yields the blocks that touch that range: the first token's place, spellings, indices."""
        first = offset = 0
        with self._ids.open("rb") as ids, self._spellings.open("rb") as spellings:
            for tokens, size in self._sizes:
                if first < stop and start < first + tokens:
                    report_progress()
                    places = np.frombuffer(_read_at(ids, 4 * first, 4 * tokens), "<i4")
                    yield first, _read_at(spellings, offset, size).split(NOT_UTF8), places
                first, offset = first + tokens, offset + size

    def counts(self, stop: int) -> Iterator[dict[bytes, int]]:
        for first, words, places in self.each(0, stop):
            used, times = count_chunk(tf.constant(places[: stop - first]))
            yield without_marks((words[place] for place in used.numpy().tolist()), times.numpy())

    def spelling_loss(self, vocabulary: Vocabulary) -> float:
        known, spelling = {END_MARK.encode(), *utf8(vocabulary.words)}, Spelling(vocabulary)
        loss = 0.0
        for _, words, places in self.each(0, self.total):
            is_unknown = np.array([word not in known for word in words])
            loss += spelling.loss(words[place] for place in places[is_unknown[places]])
        return loss

    def renumber(self, encode: Callable[[list[bytes]], Ragged], size: int, stop: int) -> np.ndarray:
        """Turns the indices into ids, and returns the count of each id in the words before `stop`.

        A word may have several ids, so `total` may grow.
        """
        counts, renumbered = np.zeros(size, np.int64), self._ids.with_suffix(".new")
        with renumbered.open("wb") as file:
            for first, spelled, places in self.each(0, self.total):
                ids = encode(spelled)
                used, times = count_chunk(tf.constant(ids.take(places[: max(stop - first, 0)])))
                counts[used.numpy()] += times.numpy()
                file.write(ids.take(places).astype("<i4").tobytes())
            file.flush()
            os.fsync(file.fileno())
            self.total = file.tell() // 4
        renumbered.replace(self._ids)
        self._spellings.unlink()
        return counts


def _read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _cut(blocks: _Blocks, fraction: float | None) -> int:
    """Where the held-out tail starts: at a line's start, if that is within a tenth of its size."""
    total = blocks.total
    default = min(int(total * VALID_FRACTION), MOST_VALID_TOKENS)
    held = default if fraction is None else min(int(total * fraction), total - 1)
    if held < FEWEST_VALID_TOKENS:
        return total
    cut = total - held
    for first, words, places in blocks.each(cut - 1, total):
        if END_MARK.encode() in words:
            starts = first + 1 + np.flatnonzero(places == words.index(END_MARK.encode()))
            if len(near := starts[(starts >= cut) & (starts <= cut + held // 10)]):
                return int(near[0])
    return cut


def _whole_tokens(corpus: Corpus, kind: str) -> Iterator[str]:
    """Regroups the text into blocks that split no token. In words, each shard ends a line."""
    newlines = io.IncrementalNewlineDecoder(None, translate=kind != "char")
    pending: list[str] = []
    size, line_is_open = 0, False
    for read in corpus.blocks():
        text = newlines.decode(read or "", final=read is None)
        line_is_open = not text.endswith("\n") if text else line_is_open
        if read is None and line_is_open and kind != "char":
            text, line_is_open = text + "\n", False
        size += len(text)
        if size > _BLOCK_CHARACTERS and (head := _UP_TO_A_BREAK[kind].match(text)):
            yield "".join([*pending, head.group()])
            text = text[head.end() :]
            pending, size = [], len(text)
        pending.append(text)
    yield "".join(pending)
