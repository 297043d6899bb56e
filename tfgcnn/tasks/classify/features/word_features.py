"""A batch of tokens to a classifier's features. Work on a word is done once for the batch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tfgcnn.engine.text.featurizer import PADDING_PLACE, Tokens, amid_padding
from tfgcnn.engine.text.vocabulary import PADDING_ID, UNKNOWN_ID
from tfgcnn.inference.keys import CHARACTER_NGRAMS, MISSING, pair_keys, rarities
from tfgcnn.tasks.classify.features.bags import Bags
from tfgcnn.tasks.classify.features.keys import KeyTable, Spans, spans, word_keys
from tfgcnn.tasks.classify.features.overlap import overlap
from tfgcnn.tasks.classify.features.pieces import cut_into_pieces
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon

Features = Mapping[str, Any]


class LabelWeights(NamedTuple):
    """An entry for each label of each n-gram of each text.

    Attributes:
        ids: int32 [used], the rows of the linear path's table that any entry uses.
        places, texts, labels: int32 [entries]. A place is one in `ids`. A label may be -1.
        weights: float32 [entries], the n-gram's in the text.
        sums: float32 [texts, 1], of the weights of each text's n-grams.
    """

    ids: tf.Tensor
    places: tf.Tensor
    texts: tf.Tensor
    labels: tf.Tensor
    weights: tf.Tensor
    sums: tf.Tensor

    def sum(self, values: tf.Tensor, outputs: int) -> tf.Tensor:
        """Maps the table's value for each entry to float32 [texts, outputs]."""
        texts = tf.shape(self.sums)[0]
        # A segment sum drops what has a negative number.
        cells = tf.where(self.labels < 0, -1, self.texts * outputs + self.labels)
        sums = tf.math.unsorted_segment_sum(values * self.weights, cells, texts * outputs)
        return tf.reshape(sums, [texts, outputs])


class WordFeatures(tf.Module):
    def __init__(self, lexicon: ClassifierLexicon, counts_repeats: bool = True) -> None:
        super().__init__()
        self._counts_repeats = counts_repeats
        self._subwords, self._pieces, self._bigrams = (
            KeyTable(keys) if len(keys) else None
            for keys in (lexicon.subwords, lexicon.pieces, lexicon.bigrams)
        )
        held = lexicon.shares > 0
        self._ngrams = KeyTable(lexicon.ngrams, held) if len(held) else None
        self._rarities = tf.constant(rarities(lexicon.shares))
        self._bounds, self._labels = (
            tf.constant(numbers, tf.int32) if len(lexicon.bounds) else None
            for numbers in (lexicon.bounds, lexicon.labels)
        )
        self._number_id = lexicon.number_id

    def __call__(self, batch: Mapping[str, tf.Tensor]) -> Features:
        """Gives the features of a training batch.

        It has "ids", int32 [batch, time], padded at the end. If the lexicon reads them, it also has
        "spellings", string [batch, time], empty at padding. Pairs are [pairs, 2, time].
        """
        ids, pairs = batch["ids"], batch["ids"].shape.rank == 3
        if "spellings" in batch:
            spellings, places = _distinct(batch["spellings"], "")
            words = tf.math.unsorted_segment_max(ids, places, tf.size(spellings))
            words = tf.maximum(words, PADDING_ID)
        else:
            spellings, (words, places) = None, _distinct(ids, PADDING_ID)
        if pairs:
            places = tf.reshape(places, [2 * tf.shape(ids)[0], tf.shape(ids)[2]])
        return self.of(Tokens(words, spellings, places), pairs)

    def of(self, tokens: Tokens, pairs: bool = False) -> Features:
        """Gives the features that the lexicon has tables for. Texts 2n and 2n + 1 may be `pairs`.

        Returns:
            words, places: those of `tokens`.
            lengths: int32 [texts].
            subwords, pieces: a bag for each of `words`.
            bigrams: a bag for each of `places`, text after text.
            word_ngrams: a bag for each text, of unit length. A repeat counts 1 + log(count).
            character_ngrams: a bag for each of `words`.
            text_words: for each text a bag of places in `words`, to sum those bags to unit length.
            label_weights: if an n-gram has weights for only a few labels, `LabelWeights`.
            shared, overlap: for pairs, what `overlap` gives.
        """
        words, spellings, places = tokens
        real = tf.not_equal(places, PADDING_PLACE)
        lengths = tf.reduce_sum(tf.cast(real, tf.int32), axis=1)
        features = {"words": words, "places": places, "lengths": lengths}
        if pairs:
            known = real if spellings is not None else tf.gather(words, places) > UNKNOWN_ID
            features["shared"], features["overlap"] = overlap(places, known, lengths)
        if spellings is None:
            return features
        count, spelled = tf.size(spellings), self._spelled(tokens)
        runs = spans(spelled, *CHARACTER_NGRAMS)
        if self._subwords:
            features["subwords"] = _unit_bags(runs.words, self._subwords(runs.keys), count)
        if self._pieces:
            features["pieces"] = _unit_bags(*cut_into_pieces(spelled, self._pieces), count)
        if self._bigrams:
            keys = tf.gather(word_keys(spellings), places)
            before = tf.pad(keys, [[0, 0], [1, 0]])[:, :-1]
            rows = tf.reshape(self._bigrams(pair_keys(before, keys)), [-1])
            features["bigrams"] = _unit_bags(tf.range(tf.size(rows)), rows, tf.size(rows))
        if self._ngrams:
            features.update(self._linear_features(tokens, runs, features))
        if self._bounds is not None:
            features["label_weights"] = self._label_weights(all_ngrams(features))
        return features

    def _spelled(self, tokens: Tokens) -> tf.Tensor:
        """The words to take runs of characters from. Long numbers have none, so all score alike."""
        if not self._number_id:
            return tokens.spellings
        return tf.where(tf.equal(tokens.words, self._number_id), "", tokens.spellings)

    def _squares(self, tokens: Tokens, owners: tf.Tensor, rarity: tf.Tensor) -> tf.Tensor:
        """The squared length of each word's bag of runs, from each run's word and rarity."""
        return tf.math.unsorted_segment_sum(tf.square(rarity), owners, tf.size(tokens.words))

    def _label_weights(self, ngrams: Bags) -> LabelWeights:
        rows = tf.ragged.range(*(tf.gather(self._bounds, ngrams.ids + end) for end in (0, 1)))
        splits = tf.cast(rows.row_splits, tf.int32)
        texts, places, weights = ngrams.repeated(splits[:-1], splits[1:])
        labels = tf.gather(tf.gather(self._labels, rows.values), places)
        sums = ngrams.sum(tf.ones([tf.size(ngrams.ids), 1]))
        return LabelWeights(rows.values, places, tf.cast(texts, tf.int32), labels, weights, sums)

    def _linear_features(self, tokens: Tokens, runs: Spans, features: Features) -> Features:
        assert self._ngrams
        lengths = features["lengths"]
        count, batch = tf.size(tokens.words), tf.size(lengths)
        owners, rows = _found(runs.words, self._ngrams(runs.keys))
        rarity = tf.gather(self._rarities, rows)
        squares = self._squares(tokens, owners, rarity)
        found = tf.where(tf.not_equal(tokens.places, PADDING_PLACE))
        token_texts, places = tf.cast(found[:, 0], tf.int32), tf.gather_nd(tokens.places, found)
        texts, distinct, frequencies = self._term_frequencies(token_texts, places)
        keys = word_keys(tokens.spellings)
        # A text's first and last words also pair with the padding.
        lasts = tf.reshape(tf.cast(tf.where(lengths > 0), tf.int32), [-1])
        before = tf.pad(tokens.places, [[0, 0], [1, 0]], constant_values=PADDING_PLACE)
        firsts = tf.gather_nd(before, found)
        ends = tf.gather_nd(before, tf.stack([lasts, tf.gather(lengths, lasts)], axis=1))
        neighbours = pair_keys(
            tf.gather(keys, tf.concat([firsts, ends], 0)),
            tf.gather(keys, tf.pad(places, [[0, tf.size(ends)]], constant_values=PADDING_PLACE)),
        )
        pairs = self._term_frequencies(
            *_found(tf.concat([token_texts, lasts], 0), self._ngrams(neighbours))
        )
        singles = _found(texts, tf.gather(self._ngrams(keys), distinct), frequencies)
        holders, ngrams, weights = (
            tf.concat(parts, 0) for parts in zip(singles, pairs, strict=True)
        )
        weights *= tf.gather(self._rarities, ngrams)
        weights *= _inverse_norms(tf.square(weights), holders, batch)
        # A run that two of a text's words share counts as two, so no text needs a bag of runs.
        has_runs = tf.gather(squares, distinct) > 0
        texts, distinct, shares = _found(texts, tf.where(has_runs, distinct, MISSING), frequencies)
        shares *= _inverse_norms(tf.gather(squares, distinct) * tf.square(shares), texts, batch)
        return {
            "word_ngrams": Bags.of(holders, ngrams, weights, batch),
            "character_ngrams": Bags.of(owners, rows, rarity, count),
            "text_words": Bags.of(texts, distinct, shares, batch),
        }

    def _term_frequencies(self, texts: tf.Tensor, terms: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Takes int32 [entries] twice. Gives each text's terms once, with 1 + log of the count."""
        keys = tf.cast(texts, tf.int64) * 2**32 + tf.cast(terms, tf.int64)
        keys, _, counts = tf.unique_with_counts(keys)
        counts = tf.cast(counts, tf.float32)
        frequencies = 1 + tf.math.log(counts) if self._counts_repeats else tf.ones_like(counts)
        return tf.cast(keys // 2**32, tf.int32), tf.cast(keys % 2**32, tf.int32), frequencies


def ngram_bags(features: Features) -> tuple[Bags, Bags, Bags]:
    return features["word_ngrams"], features["character_ngrams"], features["text_words"]


def all_ngrams(features: Features) -> Bags:
    """One bag for each text, of its words, pairs of words and runs of characters."""
    words, characters, texts = ngram_bags(features)
    runs = texts.through(characters)
    shift = words.shape * [0, 1]
    return Bags(
        tf.concat([words.ids, runs.ids], 0),
        tf.concat([words.entries, runs.entries + shift], 0),
        tf.concat([words.weights, runs.weights], 0),
        runs.shape + shift,
    )


def _distinct(tokens: tf.Tensor, padding: int | str) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, time] to its distinct values, amid padding, and each one's place."""
    distinct, places = tf.unique(tf.concat([[padding], tf.reshape(tokens, [-1])], axis=0))
    return amid_padding(distinct[1:], padding), tf.reshape(places[1:], tf.shape(tokens))


def _found(owners: tf.Tensor, rows: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
    """Drops from each the entries whose row is missing."""
    found = tf.where(tf.not_equal(rows, MISSING))
    return [tf.gather_nd(entries, found) for entries in (owners, rows, *others)]


def _inverse_norms(squares: tf.Tensor, bags: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """For each entry, one over the root of its bag's sum of `squares`."""
    return tf.math.rsqrt(tf.gather(tf.math.unsorted_segment_sum(squares, bags, count), bags))


def _unit_bags(bags: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> Bags:
    bags, rows = _found(bags, rows)
    return Bags.of(bags, rows, _inverse_norms(tf.ones_like(rows, tf.float32), bags, count), count)
