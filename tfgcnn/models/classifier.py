"""The classifier: word vectors, a branch for each filter width, and a linear output."""

import functools
from collections.abc import Callable, Mapping

import keras
import tensorflow as tf

from tfgcnn.config import ModelConfig
from tfgcnn.models.gate_cnn import GatedBranch
from tfgcnn.models.layers import Embedding, Layer, Output
from tfgcnn.models.noise import Noise, dropout
from tfgcnn.models.text_cnn import TextCNNBranch
from tfgcnn.models.words import Words, distinct_ids
from tfgcnn.text.vocabulary import PADDING_ID

BRANCHES: dict[str, Callable[[str, int, int, ModelConfig], Layer]] = {
    "text_cnn": TextCNNBranch,
    "gate_cnn": functools.partial(GatedBranch, padded=True),
    "gate_cnn_nopadding": functools.partial(GatedBranch, padded=False),
}


class Classifier(keras.Model):
    def __init__(
        self,
        config: ModelConfig,
        vocabulary_size: int,
        outputs: int,
        seed: int = 0,
        training_dtype: str = "float32",
    ) -> None:
        super().__init__(name=config.model, dtype="float32", autocast=False)
        self._config = config
        self._training_dtype = training_dtype
        self.embedding = Embedding("embedding", seed, vocabulary_size, config.embedding_dim)
        self.branches = [
            BRANCHES[config.model](f"branch{number}", seed, width, config)
            for number, width in enumerate(config.filter_sizes)
        ]
        pooled = config.num_filters * len(config.filter_sizes)
        self.head = Output("output", seed, pooled, outputs, config.max_norm)
        self.built = True

    def call(self, features: Mapping[str, tf.Tensor], noise: Noise | None = None) -> tf.Tensor:
        """Scores each text.

        Args:
            features: "ids", int32 [batch, time], padded at the end. Either axis may be empty.
            noise: given in training only. Without it there is no dropout, and all is float32.

        Returns:
            Logits, float32 [batch, outputs].
        """
        ids, training = features["ids"], noise is not None
        lengths = tf.reduce_sum(tf.cast(tf.not_equal(ids, PADDING_ID), tf.int32), axis=1)
        distinct, places = distinct_ids(ids)
        dtype = self._training_dtype if training else tf.float32
        words = Words(tf.cast(self.embedding(distinct), dtype), places, lengths)
        pooled = tf.concat([branch(words, training=training) for branch in self.branches], axis=1)
        return self.head(dropout(pooled, self._config.dropout, noise, "pooled"))

    def penalty(self) -> tf.Tensor | float:
        """What regularisation adds to the mean loss."""
        strength = self._config.l2_reg_lambda
        return strength * tf.nn.l2_loss(self.head.kernel.value) if strength else 0.0
