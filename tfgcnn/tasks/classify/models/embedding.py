"""A word's vector: its own row, plus its subwords', plus its pretrained pieces'."""

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer, rows_of
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, PADDING_ID
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.features.bags import Bags
from tfgcnn.tasks.classify.features.word_features import Features
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.words import Words, with_each_place

_SPREAD = 0.05


class Embedding(Layer):
    """Pretrained rows never move, so that words outside the training data stay in their space."""

    def __init__(
        self, seed: int, lexicon: ClassifierLexicon, config: ModelConfig, pretraining: bool = False
    ) -> None:
        """In `pretraining`, the pieces' rows are the ones that learn."""
        super().__init__("embedding", seed)
        channels = config.embedding_dim
        self.table = self.subwords = self.pieces = self.bigrams = None
        if len(lexicon.pieces):
            zeros = np.zeros((len(lexicon.pieces), channels))
            self.pieces = self._weight("pieces", zeros, trainable=pretraining)
        if config.tune_embeddings:
            table = self._random.uniform(-_SPREAD, _SPREAD, (lexicon.vocabulary.size, channels))
            # Training may never meet an unknown word, whose vector should then say nothing.
            table[: None if len(lexicon.pieces) else FIRST_WORD_ID] = 0
            self.table = self._weight("table", table)
        if len(lexicon.subwords):
            self.subwords = self._weight("subwords", np.zeros((len(lexicon.subwords), channels)))
        if len(lexicon.bigrams):
            self.bigrams = self._weight("bigrams", np.zeros((len(lexicon.bigrams), channels)))

    def set_pieces(self, vectors: np.ndarray) -> None:
        """Channels that the vectors lack are left to the correction."""
        assert self.pieces is not None
        self.pieces.assign(np.pad(vectors, [(0, 0), (0, self.pieces.shape[1] - vectors.shape[1])]))

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        """Returns float32 [distinct, channels] for the features' words, zero for padding."""
        total = Bags.sum_in_training if training else Bags.sum
        parts = [
            total(features[name], rows_of(table.value, features[name].ids))
            for name, table in (("subwords", self.subwords), ("pieces", self.pieces))
            if table is not None
        ]
        if self.table is not None:
            real = tf.cast(tf.not_equal(features["words"], PADDING_ID), tf.float32)
            parts.append(rows_of(self.table.value, features["words"]) * tf.expand_dims(real, -1))
        return tf.add_n(parts)

    def words(self, features: Features, training: bool) -> Words:
        """A character that ends a known bigram gets that one's vector too."""
        words = Words(self(features, training=training), features["places"], features["lengths"])
        if self.bigrams is None:
            return words
        bags = features["bigrams"]
        return with_each_place(words, bags.sum(rows_of(self.bigrams.value, bags.ids)), training)
