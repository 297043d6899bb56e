"""Keeping an earlier run's rare words from passing into a classifier that starts from it.

That run is a language model, or a classifier with a lower --min_count. Its data is not at hand.
"""

import dataclasses
import itertools

import numpy as np
import tensorflow as tf

from tfgcnn.engine.text.long_numbers import FEWEST_DIGITS, FEWEST_HOLDERS, digit_counts
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.tasks.classify.features.keys import word_keys
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon


def without_rare(lexicon: ClassifierLexicon, least: int) -> ClassifierLexicon:
    """Drops words, and gives n-grams a share of 0, unless `least` of the run's texts held them.

    Only a linear path records how many did. Without one, only the long numbers go.
    """
    words = [*lexicon.vocabulary.words, *(lexicon.rare_words or ())]
    is_long, shares = digit_counts(words) >= FEWEST_DIGITS, lexicon.shares
    kept = ~is_long
    if len(lexicon.ngrams):
        holders = np.round(shares * (1 + len(lexicon.texts)) - 1)
        keys = word_keys(tf.constant(words, tf.string)).numpy()
        could_pass = lexicon.ngrams[(holders >= least) & (holders < FEWEST_HOLDERS)]
        if np.isin(keys[is_long], could_pass).any():
            least = FEWEST_HOLDERS  # Its pairs and runs cannot be told from other n-grams.
        shares = shares * (holders >= least)
        kept = np.isin(keys, lexicon.ngrams[shares > 0])
    listed = len(lexicon.vocabulary.words)
    vocabulary = Vocabulary(list(itertools.compress(words[:listed], kept)))
    rare_words = lexicon.rare_words and list(itertools.compress(words[listed:], kept[listed:]))
    return dataclasses.replace(
        lexicon, vocabulary=vocabulary, shares=shares, rare_words=rare_words, word_keys=None
    )
