"""What the classifiers share: word vectors before their own layers, and a linear layer after."""

from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.initializers import Seeded
from tfgcnn.engine.layers.masks import never_empty
from tfgcnn.engine.text.vocabulary import PADDING_ID
from tfgcnn.models.model import Model

VECTOR_LIMIT = 0.05


class TextClassifier(Model):
    """Maps int32 [batch, time] ids, where 0 is padding, to float32 [batch, num_classes] logits.

    Args:
        vocab_size: the number of ids. With None it takes float [batch, time, embedding_dim] vectors
            instead, with their padding last, and a mask.
        num_classes: with None it returns the pooled features instead.
        dropout: the rate on the pooled features.
        l2_reg_lambda: the penalty on the output weights: this times half their squared norm.
        max_norm: the largest norm of a class's output weights; 0 for no limit.
    """

    def __init__(
        self,
        vocab_size: int | None,
        num_classes: int | None,
        *,
        embedding_dim: int = 32,
        dropout: float = 0.15,
        l2_reg_lambda: float = 0.0,
        max_norm: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size, self.num_classes = vocab_size, num_classes
        self.embedding_dim, self.dropout = embedding_dim, dropout
        self.l2_reg_lambda, self.max_norm = l2_reg_lambda, max_norm
        if vocab_size is not None:
            self.embedding = keras.layers.Embedding(
                vocab_size,
                embedding_dim,
                Seeded("uniform", self.seed, "embedding", VECTOR_LIMIT),
                dtype=self.dtype_policy,
                name="embedding",
            )
            self.embedding.build((None, None))

    def add_head(self, features: int) -> None:
        """A subclass ends its constructor with this, given how many features `encode` returns."""
        self.features = features
        if self.num_classes is not None:
            self.pooled_dropout = stock.dropout("pooled", self.dropout, self.dtype_policy)
            self.pooled_dropout.build((None, features))
            self.head = stock.output_layer(
                "output", self.seed, features, self.num_classes, self.max_norm, self.l2_reg_lambda
            )
        self.built = True

    def encode(self, vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """The paper's own part.

        Args:
            vectors: float [batch, time, embedding_dim], with the padding last, and zero.
            mask: bool [batch, time], true at real tokens. Each text has one at least.

        Returns:
            float [batch, features].
        """
        raise NotImplementedError

    def call(
        self, inputs: tf.Tensor, mask: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        mask = tf.ones(tf.shape(inputs)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        if self.vocab_size is not None:
            ids = _padding_last(tf.where(mask, tf.cast(inputs, tf.int32), PADDING_ID))
            inputs, mask = self.embedding(ids), tf.not_equal(ids, PADDING_ID)
        features = self.encode(*never_empty(inputs, mask))
        if self.num_classes is None:
            return features
        return self.head(self.pooled_dropout(features, training=training))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], self.num_classes or self.features


def _padding_last(ids: tf.Tensor) -> tf.Tensor:
    """Keras's `pad_sequences` puts it first."""
    time = tf.shape(ids)[1]
    ranks = tf.range(time) + tf.where(tf.equal(ids, PADDING_ID), time, 0)
    return tf.gather(ids, tf.argsort(ranks), batch_dims=1)
