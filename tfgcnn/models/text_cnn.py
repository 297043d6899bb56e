"""The convolutional classifier of Kim 2014 (arXiv 1408.5882)."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.convolution import MaskedConv1D
from tfgcnn.engine.layers.initializers import Seeded
from tfgcnn.engine.layers.masks import MaskedGlobalMaxPooling1D
from tfgcnn.models.classifier import TextClassifier


@keras.saving.register_keras_serializable("tfgcnn")
class TextCNN(TextClassifier):
    """For each width: a convolution over the windows inside the text, ReLU, and max over time.

    It also takes `embedding_dim`, `dropout`, `l2_reg_lambda`, `max_norm` and `seed`.
    """

    def __init__(
        self,
        vocab_size: int | None,
        num_classes: int | None = 2,
        *,
        filter_sizes: Sequence[int] = (1, 2, 3),
        num_filters: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab_size, num_classes, **kwargs)
        self.filter_sizes, self.num_filters = tuple(filter_sizes), num_filters
        self.branches = [
            stock.built(self._branch(f"branch{number}", width), self.embedding_dim)
            for number, width in enumerate(filter_sizes)
        ]
        self.add_head(len(filter_sizes) * num_filters)

    def _branch(self, name: str, width: int) -> list[keras.Layer]:
        convolution = MaskedConv1D(
            self.num_filters,
            width,
            activation="relu",
            kernel_initializer=Seeded("glorot_uniform", self.seed, f"{name}.layer0"),
            dtype=self.dtype_policy,
            name=f"{name}.layer0",
        )
        return [convolution, MaskedGlobalMaxPooling1D(name=f"{name}.pooling")]

    def encode(self, vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        pooled = [pool(convolve(vectors, mask=mask)) for convolve, pool in self.branches]
        return tf.concat(pooled, axis=1)
