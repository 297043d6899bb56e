"""The recurrent classifier of Conneau et al. 2017 (arXiv 1705.02364)."""

from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.masks import MaskedGlobalMaxPooling1D
from tfgcnn.models.classifier import TextClassifier


@keras.saving.register_keras_serializable("tfgcnn")
class BiLSTM(TextClassifier):
    """Two-way LSTMs of `num_filters` units each way, and max over time.

    It also takes `embedding_dim`, `dropout`, `l2_reg_lambda`, `max_norm` and `seed`.
    """

    def __init__(
        self,
        vocab_size: int | None,
        num_classes: int | None = 2,
        *,
        num_filters: int = 128,
        num_layers: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab_size, num_classes, **kwargs)
        self.num_filters, self.num_layers = num_filters, num_layers
        self.lstms = [
            stock.two_way_lstm(f"branch0.layer{depth}", self.seed, num_filters, self.dtype_policy)
            for depth in range(num_layers)
        ]
        self.pool = MaskedGlobalMaxPooling1D(name="pooling")
        stock.built([*self.lstms, self.pool], self.embedding_dim)
        self.add_head(2 * num_filters)

    def encode(self, vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        features = vectors
        for lstm in self.lstms:
            features = lstm(features, mask=mask)
        return self.pool(features, mask=mask)
