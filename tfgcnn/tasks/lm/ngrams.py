"""Choosing the n-grams that get a vector of their own: the commonest in the training text."""

import numpy as np
import tensorflow as tf

from tfgcnn.base.liveness import report_progress
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.models.ngram_embedding import last_tokens, ngram_keys

MOST_NGRAMS = 500_000
_USES_FOR_AN_EPOCH = 3
# A longer corpus is counted in evenly spaced blocks, so that memory does not grow with it.
_BLOCK_TOKENS, _MOST_BLOCKS = 1 << 16, 256


def fewest_uses(epochs: float) -> int:
    """Over several epochs, a rare n-gram's vector would learn the few tokens after it by heart."""
    return round(_USES_FOR_AN_EPOCH * max(epochs, 1))


def commonest_ngrams(ids: np.ndarray, vocab_size: int, by_line: bool, least: int) -> np.ndarray:
    """Takes a corpus's int32 [tokens], and returns int64 keys. If `by_line`, none spans lines."""
    starts = range(0, len(ids), _BLOCK_TOKENS)
    starts = starts[:: -(-len(starts) // _MOST_BLOCKS)]
    found = []
    for order in range(2):  # One at a time, which halves the memory.
        blocks = (ids[start : start + _BLOCK_TOKENS] for start in starts)
        keys = np.concatenate([_keys(block, vocab_size, by_line)[:, order] for block in blocks])
        keys, counts = np.unique(keys, return_counts=True)
        found.append((keys[counts >= least], counts[counts >= least]))
    keys, counts = map(np.concatenate, zip(*found, strict=True))
    return keys[np.argsort(-counts, kind="stable")[:MOST_NGRAMS]]


def _keys(block: np.ndarray, vocab_size: int, by_line: bool) -> np.ndarray:
    report_progress()
    with tf.device("CPU:0"):
        ids = tf.constant(block[np.newaxis])
        starts = tf.equal(ids, END_ID) if by_line else None
        return ngram_keys(last_tokens(ids, starts=starts), vocab_size).numpy()[0]
