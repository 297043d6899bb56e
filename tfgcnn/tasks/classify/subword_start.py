"""Turning a language model's subwords into pieces of the words that a classifier reads."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.long_numbers import FEWEST_DIGITS, digit_counts
from tfgcnn.engine.text.tokenizer import tokenize
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.inference.keys import LONGEST_WORD
from tfgcnn.runs.encoder_file import piece_keys


def as_word_pieces(subwords: Sequence[str], table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the pieces' keys, and their vectors from float32 [ids, channels].

    A classifier's words have no case or spaces, so several subwords may be one piece. The commonest
    of them stands for it. A word starts with a subword that has a space, if there is one.
    """
    spaced: dict[str, int] = {}
    unspaced: dict[str, int] = {}
    tokens = tokenize(tf.constant(utf8(subwords))).to_list()
    is_long_number = digit_counts(subwords) >= FEWEST_DIGITS
    for row, (subword, own) in enumerate(zip(subwords, tokens, strict=True)):
        if len(own) == 1 and len(own[0].decode()) <= LONGEST_WORD and not is_long_number[row]:
            pieces = spaced if subword.startswith(" ") else unspaced
            pieces.setdefault(own[0].decode(), FIRST_WORD_ID + row)
    starts = unspaced | spaced
    return piece_keys([*starts], [*unspaced]), table[[*starts.values(), *unspaced.values()]]
