"""A network of one's own: a gated convolution, pooled by attention (Lin et al. 2017).

From the repository's root:

    python main.py --model=examples.attention_pooling:AttentionPooling --train_data=reviews.csv
"""

from typing import Any

import keras
from keras import ops

from tfgcnn.layers import GatedConv1D


class AttentionPooling(keras.layers.Layer):
    """Each of the `heads` weighs the positions, and takes the mean of their features."""

    def __init__(self, filters: int = 96, heads: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.convolution = GatedConv1D(filters, kernel_size=3)
        self.dropout = keras.layers.Dropout(0.1)
        self.hidden = keras.layers.Dense(32, activation="tanh")
        self.scores = keras.layers.Dense(heads, use_bias=False)
        self.flatten = keras.layers.Flatten()

    def call(self, vectors: Any, mask: Any = None, training: bool = False) -> Any:
        """Maps [batch, time, channels] and bool [batch, time] to [batch, heads * filters]."""
        features = self.dropout(self.convolution(vectors, mask=mask), training=training)
        scores = self.scores(self.hidden(features))
        if mask is not None:
            scores = ops.where(ops.expand_dims(mask, -1), scores, -1e9)
        weights = ops.softmax(scores, axis=1)
        return self.flatten(ops.einsum("bth,btf->bhf", weights, features))
