"""Choosing an encoder's vocabulary: whole words, and the endings that spell all other words."""

import collections
from typing import NamedTuple

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.text.long_numbers import FEWEST_HOLDERS, FEWEST_IN_A_GROUP, digit_counts
from tfgcnn.inference.keys import LONGEST_WORD
from tfgcnn.settings.task_flags import FEWEST_TEXTS, TextConfig
from tfgcnn.tasks.classify.features.ngram_counts import once_a_text, token_chunks
from tfgcnn.tasks.rows import Part

_MOST_ENDINGS, _LONGEST_ENDING = 2000, 4
_FEWEST_WORDS = 5  # That share an ending.
_MOST_SPELLED = 100_000  # The words whose endings are counted.


class Pieces(NamedTuple):
    words: list[str]
    endings: list[str]


def choose_pieces(corpus: Part, config: TextConfig) -> Pieces:
    """Of the words that equally many texts hold, those that come first in the corpus win."""
    words, holders = corpus.store.words, _holders(corpus)
    ranked = np.argsort(-holders, kind="stable")
    least = np.full(len(words), config.min_count or FEWEST_TEXTS)
    if config.min_count != 1:
        is_long_number = digit_counts(words) >= FEWEST_IN_A_GROUP
        least[is_long_number] = np.maximum(least[is_long_number], FEWEST_HOLDERS)
    common = (words[number] for number in ranked[holders[ranked] >= least[ranked]])
    whole = [word for word in common if len(word) <= LONGEST_WORD][: config.vocab_size]
    if len(whole) < 2:
        raise UserError(
            f"{corpus.data.name}: too few words are in enough different texts to learn from.",
            f"Add texts, or give {arg('min_count')}=1, which stores every word in the encoder.",
        )
    return Pieces(whole, _endings([words[number] for number in ranked[:_MOST_SPELLED]]))


def _holders(corpus: Part) -> np.ndarray:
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
