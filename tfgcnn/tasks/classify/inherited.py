"""Keeping an earlier run's rare words from passing into a classifier that starts from it.

That run is a language model, or a classifier with a lower --min_count. Its data is not at hand.
"""

import dataclasses
import itertools

import numpy as np
import tensorflow as tf

from tfgcnn.engine.text.long_numbers import FEWEST_DIGITS, FEWEST_HOLDERS, digit_counts
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, Vocabulary
from tfgcnn.tasks.classify.features.keys import word_keys
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon


def without_rare(lexicon: ClassifierLexicon, least: int) -> ClassifierLexicon:
    """Drops what fewer than `least` of the run's texts held. Such an n-gram gets a share of 0.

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
    rare_keys = lexicon.ngrams[shares == 0]
    return dataclasses.replace(
        lexicon,
        vocabulary=vocabulary,
        subwords=lexicon.subwords[~np.isin(lexicon.subwords, rare_keys)],
        bigrams=lexicon.bigrams[~np.isin(lexicon.bigrams, rare_keys)],
        shares=shares,
        rare_words=rare_words,
        word_keys=None,
    )


def rows_kept(whole: ClassifierLexicon, part: ClassifierLexicon) -> dict[str, np.ndarray]:
    """The rows that `part` keeps of each table of vectors, by the name of its weight."""
    return {
        "embedding.table": np.r_[:FIRST_WORD_ID, whole.vocabulary.ids(part.vocabulary.words)],
        "embedding.subwords": np.flatnonzero(np.isin(whole.subwords, part.subwords)),
        "embedding.bigrams": np.flatnonzero(np.isin(whole.bigrams, part.bigrams)),
    }
