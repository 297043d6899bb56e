"""A frozen classifier's logits in TensorFlow: its own tables, round the network's layers."""

from typing import NamedTuple

import tensorflow as tf

from tfgcnn.engine.layers.quantized import variable_of
from tfgcnn.engine.text.featurizer import Featurizer, Tokens
from tfgcnn.engine.text.vocabulary import PADDING_ID, UNKNOWN_ID
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.settings.task_flags import TextConfig
from tfgcnn.tasks.classify.features.bags import Bags
from tfgcnn.tasks.classify.features.overlap import VIEWS, views
from tfgcnn.tasks.classify.features.word_features import Features, WordFeatures, ngram_bags
from tfgcnn.tasks.classify.frozen_network import network_of
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.classifier import factors_at
from tfgcnn.tasks.classify.models.words import Words, with_each_place


class Logits(NamedTuple):
    """
    Attributes:
        paths: each one's float32 [batch, outputs], the network's first.
        truncated: bool [batch].
        features: float32 [batch, features], which the network's output layer reads.
    """

    paths: list[tf.Tensor]
    truncated: tf.Tensor
    features: tf.Tensor


class _SummedFeatures(WordFeatures):
    """Spells out only the words whose sums the tables lack."""

    def __init__(self, lexicon: ClassifierLexicon, frozen: FrozenClassifier) -> None:
        super().__init__(lexicon, frozen.network["counts_repeats"])
        self._summed_squares = tf.constant(frozen.lookups["squares"])

    def summed(self, words: tf.Tensor) -> tf.Tensor:
        """Their ids, with padding for those that are spelled out."""
        is_summed = (words > UNKNOWN_ID) & (words < self._summed_squares.shape[0])
        return tf.where(is_summed, words, PADDING_ID)

    def _spelled(self, tokens: Tokens) -> tf.Tensor:
        return tf.where(self.summed(tokens.words) > PADDING_ID, "", super()._spelled(tokens))

    def _squares(self, tokens: Tokens, owners: tf.Tensor, rarity: tf.Tensor) -> tf.Tensor:
        summed = tf.gather(self._summed_squares, self.summed(tokens.words))
        return super()._squares(tokens, owners, rarity) + summed


class Forward(tf.Module):
    def __init__(self, frozen: FrozenClassifier) -> None:
        super().__init__()
        metadata, lexicon = frozen.metadata, ClassifierLexicon.of(frozen)
        text = TextConfig(tokens=metadata.tokens, max_length=metadata.max_length)
        self._pairs, self._outputs = metadata.pairs, frozen.outputs
        self._has_every_id = frozen.weights["embedding.table"].shape[0] == lexicon.vocabulary.size
        self._featurizer = Featurizer(lexicon, text)
        self._features = (
            _SummedFeatures(lexicon, frozen)
            if frozen.summed_ids
            else WordFeatures(lexicon, frozen.network["counts_repeats"])
        )
        self._tables = {
            name: variable_of(weight)
            for name, weight in frozen.weights.items()
            if name.startswith(("embedding.", "linear."))
        }
        self._encode, self._output, self._resources = network_of(frozen)
        factors = frozen.weights.get("length_factors")
        self._length_factors = None if factors is None else tf.constant(factors)

    def __call__(self, rows: tf.Tensor) -> Logits:
        """Takes string [batch, sides]."""
        tokens, cut = self._featurizer(tf.reshape(rows, [-1]))
        features = self._features.of(tokens, self._pairs)
        encoded = self._encode(self._words(features), features)
        paths = [self._output(encoded)]
        if "linear.table" in self._tables:
            paths.append(self._linear(features) + self._tables["linear.bias"])
        if self._length_factors is not None:
            factors = factors_at(self._length_factors, features["lengths"])
            paths = [path * factor for path, factor in zip(paths, factors, strict=False)]
        truncated = tf.reduce_any(tf.reshape(cut, [-1, 1 + self._pairs]), axis=1)
        return Logits(paths, truncated, encoded)

    def _words(self, features: Features) -> Words:
        ids, table = features["words"], self._tables["embedding.table"]
        if not self._has_every_id:
            ids = tf.where(ids < table.shape[0], ids, PADDING_ID)
        spelled = (name for name in ("subwords", "pieces") if name in features)
        parts = [self._sum(f"embedding.{name}", features[name]) for name in spelled]
        vectors = tf.add_n([*parts, tf.gather(table, ids)])
        words = Words(vectors, features["places"], features["lengths"])
        if "bigrams" not in features:
            return words
        return with_each_place(words, self._sum("embedding.bigrams", features["bigrams"]), False)

    def _linear(self, features: Features) -> tf.Tensor:
        if "label_weights" in features:
            return self._sparse_linear(features)
        words, characters, texts = ngram_bags(features)
        assert isinstance(self._features, _SummedFeatures)
        summed = tf.gather(self._features.summed(features["words"]), texts.ids)
        of_runs = tf.gather(self._sum("linear.table", characters), texts.ids)
        of_runs += self._rows("linear.sums", summed)
        of_words = self._rows("linear.table", words.ids)
        if not self._pairs:
            return words.sum(of_words) + texts.sum(of_runs)
        by_view = tf.split(of_words, VIEWS, axis=1) + tf.split(of_runs, VIEWS, axis=1)
        by_text = tf.add_n(list(map(Bags.sum, views(words) + views(texts), by_view)))
        by_pair = tf.reduce_sum(tf.reshape(by_text, [-1, 2, self._outputs]), axis=1)
        return (by_pair + tf.matmul(features["overlap"], self._tables["linear.overlap"])) / 2

    def _sparse_linear(self, features: Features) -> tf.Tensor:
        entries = features["label_weights"]
        values = tf.reshape(self._rows("linear.table", entries.ids), [-1])
        logits = entries.sum(tf.gather(values, entries.places), self._outputs)
        if "linear.totals" in self._tables:
            logits -= entries.sums * self._tables["linear.totals"]
        return logits

    def _sum(self, name: str, bags: Bags) -> tf.Tensor:
        return bags.sum(self._rows(name, bags.ids))

    def _rows(self, name: str, ids: tf.Tensor) -> tf.Tensor:
        """A pair's views lie side by side."""
        table = self._tables[name]
        return tf.reshape(tf.gather(table, ids), [-1, table.shape[1:].num_elements()])
