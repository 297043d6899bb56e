"""A batch of tokens to a classifier's features. Work on a word is done once for the batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.text.bags import Bags
from tfgcnn.text.keys import MISSING, KeyTable, pair_keys, spans, word_keys
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.overlap import overlap
from tfgcnn.text.pieces import cut_into_pieces
from tfgcnn.text.vocabulary import PADDING_ID, UNKNOWN_ID

Features = Mapping[str, Any]

PADDING_PLACE = 0
CHARACTER_NGRAMS = 2, 5
# oneDNN compiles a matrix product anew for each shape, which in bfloat16 costs more than it saves.
_DISTINCT_MULTIPLE = 32


class WordFeatures(tf.Module):
    def __init__(self, lexicon: Lexicon) -> None:
        super().__init__()
        self._subwords, self._pieces, self._ngrams = (
            KeyTable(keys) if len(keys) else None
            for keys in (lexicon.subwords, lexicon.pieces, lexicon.ngrams)
        )
        self._rarities = tf.constant(1 - np.log(lexicon.shares), tf.float32)

    def __call__(self, tokens: Mapping[str, tf.Tensor]) -> Features:
        """Gives the features that the lexicon has tables for.

        Args:
            tokens: "ids", int32 [batch, time], padded at the end; either axis may be empty. If the
                lexicon reads them, also "spellings", string [batch, time], empty at padding.
                Pairs are [pairs, 2, time], and become a batch of twice as many texts.

        Returns:
            words: int32 [distinct], the ids of the batch's words, amid padding.
            places: int32 [batch, time], each token's place in `words`.
            lengths: int32 [batch].
            subwords, pieces: a bag for each of `words`.
            word_ngrams: a bag for each text, of unit length.
            character_ngrams: a bag for each of `words`.
            text_words: for each text a bag of places in `words`, to sum those bags to unit length.
            shared, overlap: for pairs, what `overlap` gives.
        """
        if tokens["ids"].shape.rank == 2:
            return self._of_texts(tokens)
        pairs, _, time = tf.unstack(tf.shape(tokens["ids"]))
        names = [name for name in ("ids", "spellings") if name in tokens]
        texts = {name: tf.reshape(tokens[name], [2 * pairs, time]) for name in names}
        features = self._of_texts(texts)
        known = texts["ids"] > (PADDING_ID if "spellings" in texts else UNKNOWN_ID)
        shared, figures = overlap(features["places"], known, features["lengths"])
        return {**features, "shared": shared, "overlap": figures}

    def _of_texts(self, tokens: Mapping[str, tf.Tensor]) -> Features:
        ids = tokens["ids"]
        lengths = tf.reduce_sum(tf.cast(tf.not_equal(ids, PADDING_ID), tf.int32), axis=1)
        if "spellings" not in tokens:
            words, places = _distinct(ids, PADDING_ID)
            return {"words": words, "places": places, "lengths": lengths}
        spellings, places = _distinct(tokens["spellings"], "")
        count = tf.size(spellings)
        words = tf.maximum(tf.math.unsorted_segment_max(ids, places, count), PADDING_ID)
        features = {"words": words, "places": places, "lengths": lengths}
        runs = spans(spellings, *CHARACTER_NGRAMS)
        if self._subwords:
            features["subwords"] = _evenly(*_found(runs.words, self._subwords(runs.keys)), count)
        if self._pieces:
            features["pieces"] = _evenly(*cut_into_pieces(spellings, self._pieces), count)
        if self._ngrams:
            features["word_ngrams"] = self._word_ngrams(tf.gather(word_keys(spellings), places))
            owners, rows = _found(runs.words, self._ngrams(runs.keys))
            rarities = tf.gather(self._rarities, rows)
            features["character_ngrams"] = Bags.of(owners, rows, rarities, count)
            squares = tf.math.unsorted_segment_sum(tf.square(rarities), owners, count)
            texts, own = _once_a_text(tf.where(tf.gather(squares, places) > 0, places, MISSING))
            # A run that two of a text's words share counts as two, so no text needs a bag of runs.
            weights = _inverse_norms(tf.gather(squares, own), texts, tf.shape(ids)[0])
            features["text_words"] = Bags.of(texts, own, weights, tf.shape(ids)[0])
        return features

    def _word_ngrams(self, keys: tf.Tensor) -> Bags:
        """Takes int64 [batch, time]. A text's first and last words also pair with the padding."""
        assert self._ngrams
        batch, edge = tf.shape(keys)[0], word_keys(tf.constant(""))
        before = tf.pad(keys, [[0, 0], [1, 0]], constant_values=edge)
        after = tf.pad(keys, [[0, 0], [0, 1]], constant_values=edge)
        texts, rows = _once_a_text(self._ngrams(tf.concat([keys, pair_keys(before, after)], 1)))
        rarities = tf.gather(self._rarities, rows)
        weights = rarities * _inverse_norms(tf.square(rarities), texts, batch)
        return Bags.of(texts, rows, weights, batch)


def _distinct(tokens: tf.Tensor, padding: int | str) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, time] to its distinct values, amid padding, and each one's place."""
    distinct, places = tf.unique(tf.concat([[padding], tf.reshape(tokens, [-1])], axis=0))
    spare = tf.fill([-tf.size(distinct) % _DISTINCT_MULTIPLE], padding)
    return tf.concat([distinct, spare], axis=0), tf.reshape(places[1:], tf.shape(tokens))


def _found(owners: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    found = tf.where(tf.not_equal(rows, MISSING))
    return tf.gather_nd(owners, found), tf.gather_nd(rows, found)


def _once_a_text(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps int32 [batch, any] to the text and value of each distinct entry that is not MISSING."""
    found = tf.where(tf.not_equal(rows, MISSING))
    pairs, _ = tf.unique(found[:, 0] * 2**32 + tf.cast(tf.gather_nd(rows, found), tf.int64))
    return tf.cast(pairs // 2**32, tf.int32), tf.cast(pairs % 2**32, tf.int32)


def _inverse_norms(squares: tf.Tensor, bags: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """For each entry, one over the root of its bag's sum of `squares`."""
    return tf.math.rsqrt(tf.gather(tf.math.unsorted_segment_sum(squares, bags, count), bags))


def _evenly(bags: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> Bags:
    return Bags.of(bags, rows, _inverse_norms(tf.ones_like(rows, tf.float32), bags, count), count)
