"""A classifier of gated linear units, after Dauphin et al. 2017 (arXiv 1612.08083)."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.convolution import GatedConv1D
from tfgcnn.engine.layers.initializers import Seeded
from tfgcnn.engine.layers.masks import MaskedGlobalMaxPooling1D
from tfgcnn.models.classifier import TextClassifier


@keras.saving.register_keras_serializable("tfgcnn")
class GatedCNN(TextClassifier):
    """For each width: a gated convolution, then residual ones, and max over time.

    It also takes `embedding_dim`, `dropout`, `l2_reg_lambda`, `max_norm` and `seed`.
    """

    padding = "same"  # A window is centred on every token.

    def __init__(
        self,
        vocab_size: int | None,
        num_classes: int | None = 2,
        *,
        filter_sizes: Sequence[int] = (3,),
        num_filters: int = 192,
        num_layers: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab_size, num_classes, **kwargs)
        self.filter_sizes = tuple(filter_sizes)
        self.num_filters, self.num_layers = num_filters, num_layers
        self.branches = [
            stock.built(self._branch(f"branch{number}", width), self.embedding_dim)
            for number, width in enumerate(filter_sizes)
        ]
        self.add_head(len(filter_sizes) * num_filters)

    def _branch(self, name: str, width: int) -> list[keras.Layer]:
        convolutions = [
            GatedConv1D(
                self.num_filters,
                width,
                self.padding,
                kernel_initializer=Seeded("glorot_uniform", self.seed, f"{name}.layer{depth}"),
                dtype=self.dtype_policy,
                name=f"{name}.layer{depth}",
            )
            for depth in range(self.num_layers)
        ]
        return [*convolutions, MaskedGlobalMaxPooling1D(name=f"{name}.pooling")]

    def encode(self, vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        pooled = []
        for first, *residual, pool in self.branches:
            features, windows = first(vectors, mask=mask), first.compute_mask(vectors, mask)
            for layer in residual:
                change = layer(features, mask=windows)
                windows = layer.compute_mask(features, windows)
                # Without padding there are fewer windows than inputs: each takes its first input.
                features = features[:, : tf.shape(change)[1]] + change
            pooled.append(pool(features, mask=windows))
        return tf.concat(pooled, axis=1)


@keras.saving.register_keras_serializable("tfgcnn")
class GatedCNNNoPadding(GatedCNN):
    """`GatedCNN` with only the windows that lie inside the text."""

    padding = "valid"

    def __init__(
        self,
        vocab_size: int | None,
        num_classes: int | None = 2,
        *,
        filter_sizes: Sequence[int] = (1, 2, 3),
        num_filters: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            vocab_size, num_classes, filter_sizes=filter_sizes, num_filters=num_filters, **kwargs
        )
