"""The classifier: a network over word vectors, and beside them a linear path."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.dropout import DropoutKey, dropout
from tfgcnn.engine.layers.own_network import OwnNetwork
from tfgcnn.engine.layers.shortcuts import Shortcuts
from tfgcnn.engine.layers.stored_network import StoredNetwork
from tfgcnn.models.gated_lm import gated_stack
from tfgcnn.settings.catalog import TASKS, class_of
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.settings.own_network import is_own
from tfgcnn.tasks.classify.features.word_features import Features
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.embedding import Embedding
from tfgcnn.tasks.classify.models.fast.networks import pooled_features
from tfgcnn.tasks.classify.models.linear_path import LinearPath, PairLinearPath, SparseLinearPath
from tfgcnn.tasks.classify.models.pairs import Comparison, Matching
from tfgcnn.tasks.classify.models.words import Words, as_words, in_sequence, mean_vectors

NETWORK = "convolutions"  # The path's name in stored runs, whatever its layers.
# The weight of each of the paths' scores in the logits, until they are fitted on validation data.
FIRST_PATH_WEIGHTS = {NETWORK: 0.25, "margins": 1.25, "naive_bayes": 0.08}
_ENCODER_DROPOUT = 0.1
# Beside a sparse linear path, the network's output is factorised: a label has this many weights.
_OUTPUT_RANK = 64


class PathWeights(Layer):
    """Checkpoints hold its first weights. The fitted ones are in the run's record."""

    def __init__(self, first: Mapping[str, float]) -> None:
        super().__init__("mix", seed=0)
        self.first = dict(first)
        self.factors = self._weight("factors", np.array(list(first.values())), trainable=False)

    def set(self, factors: Mapping[str, float]) -> None:
        if factors.keys() != self.first.keys():
            raise ValueError("its paths are not those of the mix in run.json")
        self.factors.assign([factors[name] for name in self.first])

    def as_dict(self) -> dict[str, float]:
        return dict(zip(self.first, self.factors.numpy().tolist(), strict=True))

    def call(self, scores: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Sums the given ones of the paths' float32 [batch, outputs]."""
        factors = dict(zip(self.first, tf.unstack(self.factors.value), strict=True))
        return tf.add_n([factors[name] * part for name, part in scores.items()])


class Constants(Layer):
    """Numbers that a task needs with the model, and that no gradient sets."""

    def __init__(self, name: str, values: np.ndarray, dtype: str = "float32") -> None:
        super().__init__(name, seed=0)
        self.values = self._weight("values", values, trainable=False, dtype=dtype)


class NetworkPath(keras.Model):
    """All the layers from the words' vectors to the network's scores."""

    def __init__(
        self,
        config: ModelConfig,
        lexicon: ClassifierLexicon,
        outputs: int,
        seed: int = 0,
        training_dtype: str = "float32",
        encoder: ModelConfig | None = None,
        pairs: bool = False,
        network_graph: str | None = None,
    ) -> None:
        """
        Args:
            encoder: describes a language model's causal blocks, to go under the network.
            network_graph: stands in for the class of a user's network, which then cannot train.
        """
        super().__init__(name="classifier", dtype="float32", autocast=False)
        self._config = config
        self._training_dtype = training_dtype
        self.encoder = []
        if encoder:
            stack = gated_stack(dataclasses.replace(encoder, dropout=_ENCODER_DROPOUT), seed)
            self.encoder = stock.built(stack, encoder.embedding_dim)
            config = dataclasses.replace(config, embedding_dim=encoder.num_filters)
        self.network = _network(config, seed, network_graph)
        pooled = self.network.features
        if config.pretrained:
            pooled += config.embedding_dim
        self.matching = self.comparison = None
        if pairs:
            self.matching = Matching(seed, config.embedding_dim)
            self.comparison = Comparison(seed, pooled, config.num_filters)
            pooled = config.num_filters
        self.bottleneck = None
        if len(lexicon.bounds) and pooled > _OUTPUT_RANK:
            self.bottleneck = stock.output_layer("bottleneck", seed, pooled, _OUTPUT_RANK)
            pooled = _OUTPUT_RANK
        self.head = stock.output_layer(
            "output", seed, pooled, outputs, config.max_norm, config.l2_reg_lambda
        )
        self.built = True

    def encode(
        self, words: Words, features: Features, dropout_key: DropoutKey | None = None
    ) -> tf.Tensor:
        """Returns float [batch, features] for the output layer. Only pairs need `features`."""
        words = self._encoded(words, features, dropout_key)
        pooled = pooled_features(self.network, words, training=dropout_key is not None)
        if self._config.pretrained:
            mean = mean_vectors(words, training=dropout_key is not None)
            pooled = tf.concat([pooled, tf.cast(mean, pooled.dtype)], axis=1)
        if self.comparison is not None:
            pooled = self.comparison(pooled, features["overlap"])
        pooled = dropout(pooled, self._config.dropout, dropout_key, "pooled")
        return pooled if self.bottleneck is None else self.bottleneck(pooled)

    def _encoded(self, words: Words, features: Features, dropout_key: DropoutKey | None) -> Words:
        if dropout_key is not None and self.matching is not None:
            dropout_key = dropout_key._replace(
                first_row=2 * dropout_key.first_row, global_rows=2 * dropout_key.global_rows
            )
        run = Shortcuts(dropout_key, self._training_dtype)
        if self.encoder:
            encoded = in_sequence(words, training=dropout_key is not None)
            for layer in self.encoder:
                encoded = run(layer, encoded)
            words = as_words(encoded, words.lengths)
        if self.matching is not None:
            words = self.matching(words, features["shared"])
        return words._replace(vectors=tf.cast(words.vectors, run.dtype))


class Classifier(NetworkPath):
    """Adds the tables: the words' vectors, and the linear path."""

    def __init__(
        self,
        config: ModelConfig,
        lexicon: ClassifierLexicon,
        outputs: int,
        seed: int = 0,
        training_dtype: str = "float32",
        encoder: ModelConfig | None = None,
        pairs: bool = False,
        first_weights: Mapping[str, float] = FIRST_PATH_WEIGHTS,
        network_graph: str | None = None,
        pretraining: bool = False,
    ) -> None:
        super().__init__(
            config, lexicon, outputs, seed, training_dtype, encoder, pairs, network_graph
        )
        self.embedding = Embedding(seed, lexicon, config, pretraining)
        self.linear: Any = None
        counted = "naive_bayes" in first_weights
        if (ngrams := len(lexicon.ngrams)) and pairs:
            self.linear = PairLinearPath(ngrams, outputs)
        elif len(lexicon.bounds):
            self.linear = SparseLinearPath(len(lexicon.labels), outputs, counted)
        elif ngrams:
            self.linear = LinearPath(ngrams, outputs, counted)
        self.path_weights = PathWeights({NETWORK: 1.0} if self.linear is None else first_weights)
        self.length_factors: np.ndarray | None = None  # See `short_texts.py`.

    def call(self, features: Features) -> tf.Tensor:
        """Maps what `WordFeatures` gives to logits, float32 [batch, outputs]."""
        return self.path_weights(self.scores(features))

    def scores(
        self, features: Features, dropout_key: DropoutKey | None = None
    ) -> dict[str, tf.Tensor]:
        """Returns each path's float32 [batch, outputs], under its name in the mix.

        `dropout_key` is given in training only. Without it there is no dropout, and all is float32.
        """
        training = dropout_key is not None
        words = self.embedding.words(features, training)
        scores = {NETWORK: self.head(self.encode(words, features, dropout_key))}
        if self.linear is not None:
            scores["margins"] = self.linear.margins(features)
            if not training and "naive_bayes" in self.path_weights.first:
                scores["naive_bayes"] = self.linear.naive_bayes(features)
        if self.length_factors is not None:
            network, linear = factors_at(tf.constant(self.length_factors), features["lengths"])
            return {
                name: part * (network if name == NETWORK else linear)
                for name, part in scores.items()
            }
        return scores

    def penalty(self) -> tf.Tensor | float:
        """What regularisation adds to the mean loss."""
        return sum([*self.head.losses, *self.network.losses], 0.0)


def factors_at(length_factors: tf.Tensor, lengths: tf.Tensor) -> list[tf.Tensor]:
    """Returns float32 [batch, 1] for the network, and for the linear path."""
    rows = tf.gather(length_factors, tf.minimum(lengths, length_factors.shape[0] - 1))
    return tf.split(rows, 2, axis=1)


def _network(config: ModelConfig, seed: int, graph: str | None) -> keras.Layer:
    """It maps vectors and their mask to `features` numbers."""
    if graph is not None:
        return StoredNetwork(graph)
    if is_own(config.model):
        return OwnNetwork(config.model, config.embedding_dim, seed)
    public = class_of(TASKS["classify"].models[config.model])
    return public.from_flags(config, vocab_size=None, num_classes=None, seed=seed)
