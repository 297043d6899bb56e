"""Choosing an encoder's vocabulary: whole words, and the endings that spell all other words."""

import collections
from typing import NamedTuple

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.inference.keys import LONGEST_WORD
from tfgcnn.settings.task_flags import FEWEST_TEXTS, TextConfig
from tfgcnn.tasks.classify.features.holders import Holders
from tfgcnn.tasks.classify.features.ngram_counts import once_a_text, token_chunks
from tfgcnn.tasks.rows import Part, copies_in

_MOST_ENDINGS, _LONGEST_ENDING = 2000, 4
_FEWEST_WORDS = 5  # That share an ending.
_MOST_SPELLED = 100_000  # The words whose endings are counted.


class Pieces(NamedTuple):
    words: list[str]
    endings: list[str]


def choose_pieces(corpus: Part, config: TextConfig) -> Pieces:
    """Of the words that equally many texts hold, those that come first in the corpus win."""
    words = corpus.store.words
    ranked = np.argsort(-_text_counts(corpus), kind="stable")
    common = (words[number] for number in ranked[_may_be_stored(corpus, config)[ranked]])
    whole = [word for word in common if len(word) <= LONGEST_WORD][: config.vocab_size]
    if len(whole) < 2:
        raise UserError(
            f"{corpus.data.name}: too few words are in enough different texts to learn from.",
            f"Add texts, or give {arg('min_count')}=1, which stores every word in the encoder.",
        )
    return Pieces(whole, _endings([words[number] for number in ranked[:_MOST_SPELLED]]))


def _may_be_stored(corpus: Part, config: TextConfig) -> np.ndarray:
    """Bool [words], by a classifier's rules."""
    if (least := config.min_count or FEWEST_TEXTS) == 1:
        return np.ones(len(corpus.store.words), bool)
    return Holders(corpus.store, corpus.rows, copies_in(corpus.data), least).is_common


def _text_counts(corpus: Part) -> np.ndarray:
    """How many different texts hold each of the store's words."""
    store = corpus.store
    _, firsts = np.unique(store.keys, return_index=True)
    holders = np.zeros(len(store.words), np.int64)
    for chunk in token_chunks(store, np.sort(firsts)):
        holders += np.bincount(once_a_text(chunk.texts, chunk.tokens), minlength=len(holders))
    return holders


def _endings(words: list[str]) -> list[str]:
    """The runs of characters that most words have after their first. A digit stands alone."""
    counts: collections.Counter[str] = collections.Counter()
    for word in words:
        runs = {
            word[start : start + length]
            for start in range(1, min(len(word), LONGEST_WORD))
            for length in range(1, _LONGEST_ENDING + 1)
        }
        counts.update(run for run in runs if len(run) == 1 or run.isalpha())
    shared = [run for run, count in counts.items() if count >= _FEWEST_WORDS]
    return sorted(shared, key=lambda run: (len(run) > 1, -counts[run], run))[:_MOST_ENDINGS]
