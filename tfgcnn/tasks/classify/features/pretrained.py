"""Choosing which pretrained vectors a model keeps, and fitting them to its size."""

import itertools
import unicodedata
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import logger
from tfgcnn.data.vectors import open_vectors
from tfgcnn.data.vectors.source import Vectors
from tfgcnn.engine.text.tokenizer import split
from tfgcnn.inference.keys import LONGEST_WORD, WORD_END, WORD_START, span_keys
from tfgcnn.settings.config import Config
from tfgcnn.tasks.classify.features.keys import KeyTable
from tfgcnn.tasks.classify.features.pieces import cut_into_pieces

_CHUNK = 1 << 14
_SPREAD = 0.4  # Of the values, whatever their source's scale, so that one learning rate fits all.


class Pretrained(NamedTuple):
    keys: np.ndarray
    vectors: np.ndarray
    facts: dict[str, Any]
    checksum: int  # Of the vectors as they were read.


class _Candidates(NamedTuple):
    keys: np.ndarray
    rows: np.ndarray
    scripts: np.ndarray


def load_pretrained(config: Config, words: Sequence[str], counts: np.ndarray) -> Pretrained:
    """Keeps the vectors that the training words use, and the first --extra_words of the others.

    Args:
        counts: how often each of `words` occurs in the training data, perhaps never.
    """
    assert config.model.embeddings
    source = open_vectors(config.model.embeddings)
    keys, rows, scripts = _candidates(source, config.text.tokens)
    words, counts = list(itertools.compress(words, counts)), counts[counts > 0]
    require_same_case(source, words, config.text.tokens)
    cuts = _cuts(words, KeyTable(keys))
    kept = np.zeros(len(keys), bool)
    kept[np.concatenate(cuts)] = True
    if not kept.any():
        raise UserError(
            f"{source.name} has a vector for none of the training words.",
            f"Give {arg('embeddings')} vectors of the texts' language.",
        )
    # The others in the training data's scripts come first.
    others = np.flatnonzero(~kept)
    foreign = ~np.isin(scripts[others], scripts[kept])
    kept[others[np.argsort(foreign, kind="stable")][: config.model.extra_words]] = True
    facts = {"coverage": float(np.average([len(cut) > 0 for cut in cuts], weights=counts))}
    note = f"{source.name}: {facts['coverage']:.1%} of the training tokens get a vector."
    if (source_cuts := source.tokenizer_cuts(words)) is not None:
        same = [rows[cut].tolist() == theirs for cut, theirs in zip(cuts, source_cuts, strict=True)]
        facts["tokenizer_agreement"] = float(np.average(same, weights=counts))
        note += (
            f" The cut into pieces is that of its own tokenizer for "
            f"{facts['tokenizer_agreement']:.1%} of them, and {np.mean(same):.1%} of the words."
        )
    logger.info(note)
    vectors = source.read(rows[kept])
    fitted = principal_components(vectors, config.model.embedding_dim)
    return Pretrained(keys[kept], fitted, facts, zlib.crc32(vectors.tobytes()))


def require_same_case(source: Vectors, words: Sequence[str], kind: str) -> None:
    """The cut skips what no piece covers, so it would read "Bad" as "ad"."""
    capital = next((word for word in words if word != word.lower()), None)
    cuts = source.tokenizer_cuts(["A", "a"]) if capital and kind != "word" else None
    if cuts and cuts[0] == cuts[1]:
        raise UserError(
            f"{source.name} knows no capital letters, but {arg('tokens')}={kind} keeps them, as "
            f"in {capital!r}.",
            f"Use {arg('tokens')}=word, or a cased model.",
        )


def _candidates(source: Vectors, kind: str) -> _Candidates:
    """The entries that can be part of one of our tokens, in order, one for each spelling."""
    entries, parts = source.entries(), []
    while chunk := list(itertools.islice(entries, _CHUNK)):
        tokens = split(tf.constant(utf8(entry.text for entry in chunk)), kind)
        single = np.flatnonzero(tokens.row_lengths().numpy() == 1)
        texts = (
            text.decode() for text in tokens.values.numpy()[tokens.row_starts().numpy()[single]]
        )
        usable = [(chunk[n], text) for n, text in zip(single, texts, strict=True)]
        usable = [(entry, text) for entry, text in usable if len(text) <= LONGEST_WORD]
        marked = [WORD_START * e.starts_word + text + WORD_END * e.ends_word for e, text in usable]
        parts.append((
            span_keys(marked),
            np.array([entry.row for entry, _ in usable], int),
            np.array([_script(text) for _, text in usable], "S8"),
            np.array([unicodedata.normalize("NFD", e.text) != text for e, text in usable], bool),
        ))  # fmt: skip
    if not parts:
        raise UserError(
            f"{source.name} holds no vectors.", f"Give {arg('embeddings')} another file."
        )
    keys, rows, scripts, altered = map(np.concatenate, zip(*parts, strict=True))
    # Of "Apple" and "apple", the one that is spelled as our token wins.
    order = np.argsort(altered, kind="stable")
    chosen = np.sort(order[np.unique(keys[order], return_index=True)[1]])
    return _Candidates(keys[chosen], rows[chosen], scripts[chosen])


def _script(text: str) -> str:
    """Such as LATIN or CJK: the first word of a character's name."""
    return unicodedata.ucd_3_2_0.name(text[0], "").partition(" ")[0]


def _cuts(words: Sequence[str], table: KeyTable) -> list[np.ndarray]:
    cuts = []
    for start in range(0, len(words), _CHUNK):
        chunk = words[start : start + _CHUNK]
        owners, pieces = cut_into_pieces(tf.constant(chunk), table)
        cuts += np.split(pieces.numpy(), np.searchsorted(owners, np.arange(1, len(chunk))))
    return cuts


def principal_components(vectors: np.ndarray, channels: int) -> np.ndarray:
    """Centres and scales. If there are too many channels, keeps the principal components."""
    centred = vectors.astype(np.float64)
    if len(centred) > 1:
        centred -= centred.mean(axis=0)
    if centred.shape[1] > channels:
        centred = (
            centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, : -channels - 1 : -1]
        )
    return (centred * (_SPREAD / (np.sqrt(np.mean(centred**2)) or 1))).astype(np.float32)
