"""A corpus tokenized once into one flat, memory-mapped array of ids.

The text is tokenized in pieces, each numbered by its own list of spellings. Those lists stay on
disk, so memory does not grow with the corpus. Once the vocabulary is known, each piece is
renumbered in place.
"""

import dataclasses
import hashlib
import io
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.base.liveness import report_progress
from tfgcnn.base.log import listed, logger, progress
from tfgcnn.data.corpus import Corpus
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.text import cache
from tfgcnn.engine.text.counting import commonest
from tfgcnn.engine.text.running import END_MARK, UNKNOWN_WORD, split_running_text
from tfgcnn.engine.text.vocabulary import END_ID, FIRST_WORD_ID, UNKNOWN_ID, Vocabulary
from tfgcnn.settings.data_flags import MOST_VALID_TOKENS, VALID_FRACTION
from tfgcnn.settings.task_flags import SMALL_CORPUS_TOKENS, TextConfig

FEWEST_VALID_TOKENS = 20
_LAYOUT = 1
_PIECE_CHARACTERS = 1 << 19
_SEPARATOR = b"\xff"  # UTF-8 never holds it.
_MARKS = {END_MARK.encode(): END_ID, UNKNOWN_WORD.encode(): UNKNOWN_ID}
# Matches up to the last character that a piece can start with without splitting a token.
_UP_TO_A_BREAK = {
    "char": re.compile(r".*(?=.)", re.DOTALL),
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


def training_store(
    corpus: Corpus,
    config: TextConfig,
    valid_fraction: float | None,
    keep: bool,
    group: WorkerGroup = ALONE,
) -> CorpusStore:
    """Holds out the tail and builds the vocabulary from the rest. `keep` uses the cache."""

    def build(folder: Path) -> None:
        pieces = _tokenized(folder, corpus, config.tokens, group if keep else ALONE)
        if pieces is None:
            return
        cut = _cut(pieces, valid_fraction)
        # Unless some words are unknown in training, the model learns that none ever will be.
        rare_are_unknown = config.tokens == "word" and cut > SMALL_CORPUS_TOKENS
        min_count = config.min_count or (2 if rare_are_unknown else 1)
        words = commonest(pieces.counts(cut), config.vocab_size, min_count)
        counts = pieces.renumber(words, cut)
        index = {"tokens": pieces.total, "cut": cut, "counts": counts.tolist()}
        text = json.dumps({**index, "words": [word.decode() for word in words]})
        (folder / "index.json").write_text(text, encoding="ascii")

    if not keep:
        return cache.temporary(build, _read)
    key = _LAYOUT, config.tokens, config.vocab_size, config.min_count, valid_fraction
    return cache.cached(f"corpus {key} {corpus.fingerprint}", build, _read, group)


def ids_of(
    corpus: Corpus, kind: str, vocabulary: Vocabulary, group: WorkerGroup = ALONE
) -> np.ndarray:
    """Gives int32 [tokens]. A lone process leaves nothing on disk; workers share the cache."""
    words = utf8(vocabulary.words)

    def build(folder: Path) -> None:
        if pieces := _tokenized(folder, corpus, kind, group):
            pieces.renumber(words, 0)
            (folder / "size").write_text(str(pieces.total))

    def read(folder: Path) -> np.ndarray:
        return cache.mapped(folder / "ids", "<i4", int((folder / "size").read_text()))

    if group is ALONE:
        return cache.temporary(build, read)
    known = hashlib.sha256(_SEPARATOR.join(words)).hexdigest()
    return cache.cached(f"ids {_LAYOUT} {kind} {known} {corpus.fingerprint}", build, read, group)


def _read(folder: Path) -> CorpusStore:
    index = json.loads((folder / "index.json").read_bytes())
    train, held_out = np.split(cache.mapped(folder / "ids", "<i4", index["tokens"]), [index["cut"]])
    return CorpusStore(Vocabulary(index["words"]), train, held_out, np.array(index["counts"]))


def _tokenized(folder: Path, corpus: Corpus, kind: str, group: WorkerGroup) -> "_Pieces | None":
    """Each worker takes a run of the shards. The chief joins their pieces, and alone gets them."""

    def split(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        distinct, places = tf.unique(split_running_text(tf.expand_dims(text, 0), kind).values)
        return tf.strings.reduce_join(distinct, separator=_SEPARATOR), places

    def path(name: str, rank: int) -> Path:
        return folder / (f"{name}-{rank}" if rank else name)

    share, sizes = corpus.part(group.rank, group.size), []
    pieces = progress(_whole_tokens(share, kind), "Tokenizing", "character", share.characters, len)
    texts = (utf8([text])[0] for text in pieces)
    with (
        path("ids", group.rank).open("wb") as ids,
        path("spellings", group.rank).open("wb") as words,
    ):
        for joined, places in cache.piped(texts, tf.TensorSpec([], tf.string), split):
            if len(places):
                ids.write(places.astype("<i4").tobytes())
                sizes.append((len(places), words.write(joined)))
    everyones = group.gather((share.characters, sizes))
    if not group.is_chief:
        return None
    if group.size > 1:
        shares = listed([f"{characters:,}" for characters, _ in everyones])
        logger.info(f"{corpus.name}: the workers tokenized {shares} characters.")
    for name, rank in itertools.product(("ids", "spellings"), range(1, group.size)):
        with path(name, 0).open("ab") as whole, path(name, rank).open("rb") as part:
            shutil.copyfileobj(part, whole)
        path(name, rank).unlink()
        report_progress()
    return _Pieces(folder, [size for _, sizes in everyones for size in sizes])


class _Pieces:
    def __init__(self, folder: Path, sizes: list[tuple[int, int]]) -> None:
        """`sizes` are each piece's tokens, and bytes of spellings."""
        self._ids, self._spellings, self._sizes = folder / "ids", folder / "spellings", sizes
        self.total = sum(tokens for tokens, _ in sizes)

    def each(self, start: int, stop: int) -> Iterator[tuple[int, list[bytes], np.ndarray]]:
        """Yields the pieces that touch that range: the first token's place, spellings, indices."""
        first = offset = 0
        with self._ids.open("rb") as ids, self._spellings.open("rb") as spellings:
            for tokens, size in self._sizes:
                if first < stop and start < first + tokens:
                    report_progress()
                    places = np.frombuffer(_read_at(ids, 4 * first, 4 * tokens), "<i4")
                    yield first, _read_at(spellings, offset, size).split(_SEPARATOR), places
                first, offset = first + tokens, offset + size

    def counts(self, stop: int) -> Iterator[dict[bytes, int]]:
        for first, words, places in self.each(0, stop):
            # Spellings are in the order of their first use, so those not counted are the last.
            counts = dict(zip(words, np.bincount(places[: stop - first]).tolist(), strict=False))
            for mark in _MARKS:
                counts.pop(mark, None)
            yield counts

    def renumber(self, words: list[bytes], stop: int) -> np.ndarray:
        """Turns the indices into ids, and returns the count of each id before `stop`."""
        known = {**_MARKS, **{word: number for number, word in enumerate(words, FIRST_WORD_ID)}}
        counts = np.zeros(len(known), np.int64)
        with self._ids.open("r+b") as file:
            for first, spelled, places in self.each(0, self.total):
                ids = np.array([known.get(word, UNKNOWN_ID) for word in spelled], "<i4")[places]
                counts += np.bincount(ids[: max(stop - first, 0)], minlength=len(counts))
                file.write(ids.tobytes())
            file.flush()
            os.fsync(file.fileno())
        self._spellings.unlink()
        return counts


def _read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _cut(pieces: _Pieces, fraction: float | None) -> int:
    """Where the held-out tail starts: at a line's start, if that is within a tenth of its size."""
    total = pieces.total
    default = min(int(total * VALID_FRACTION), MOST_VALID_TOKENS)
    held = default if fraction is None else min(int(total * fraction), total - 1)
    if held < FEWEST_VALID_TOKENS:
        return total
    cut = total - held
    for first, words, places in pieces.each(cut - 1, total):
        if END_MARK.encode() in words:
            starts = first + 1 + np.flatnonzero(places == words.index(END_MARK.encode()))
            if len(near := starts[(starts >= cut) & (starts <= cut + held // 10)]):
                return int(near[0])
    return cut


def _whole_tokens(corpus: Corpus, kind: str) -> Iterator[str]:
    """Regroups the text into pieces that split no token. In words, each shard ends a line."""
    newlines = io.IncrementalNewlineDecoder(None, translate=kind != "char")
    pending: list[str] = []
    size, line_is_open = 0, False
    for block in corpus.blocks():
        text = newlines.decode(block or "", final=block is None)
        line_is_open = not text.endswith("\n") if text else line_is_open
        if block is None and line_is_open and kind != "char":
            text, line_is_open = text + "\n", False
        size += len(text)
        if size > _PIECE_CHARACTERS and (head := _UP_TO_A_BREAK[kind].match(text)):
            yield "".join([*pending, head.group()])
            text = text[head.end() :]
            pending, size = [], len(text)
        pending.append(text)
    yield "".join(pending)
