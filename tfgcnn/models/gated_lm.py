"""The gated convolutional language model of Dauphin et al. 2017 (arXiv 1612.08083)."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.convolution import GatedConv1D, MaskedConv1D, Shape
from tfgcnn.engine.layers.initializers import Seeded
from tfgcnn.models.language_model import LanguageModel, Run, plainly
from tfgcnn.settings.model_flags import ModelConfig

_NORMALISATIONS = ("layer", "weight", "none")


@keras.saving.register_keras_serializable("tfgcnn")
class GatedCNNLanguageModel(LanguageModel):
    """Causal gated convolutions in residual blocks.

    It also takes `embedding_dim`, `num_filters`, `dropout`, `token_dropout`, `tie_embeddings`,
    `adaptive_cutoffs`, `ngram_embeddings`, `ngram_rows`, `neural_cache` and `seed`.

    Args:
        filter_sizes, dilations: those of the layers in turn, repeated as needed.
        bottleneck: the channels of a bottleneck around each convolution; 0 for none.
        residual_every: the layers in a block.
        gate: "sigmoid" or "silu".
        normalisation: of each "layer"'s input, of its "weight"s, or "none".
    """

    def __init__(
        self,
        vocab_size: int,
        *,
        num_layers: int = 4,
        filter_sizes: Sequence[int] = (3,),
        dilations: Sequence[int] = (1, 2, 4, 8),
        bottleneck: int = 0,
        residual_every: int = 1,
        gate: str = "silu",
        normalisation: str = "layer",
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab_size, **kwargs)
        if normalisation not in _NORMALISATIONS:
            choices = ", ".join(_NORMALISATIONS)
            raise ValueError(f"normalisation must be one of {choices}, not {normalisation!r}.")
        self.num_layers, self.residual_every = num_layers, residual_every
        self.filter_sizes, self.dilations = tuple(filter_sizes), tuple(dilations)
        self.bottleneck, self.gate, self.normalisation = bottleneck, gate, normalisation
        body = gated_stack(self, self.seed, self.dtype_policy)
        self.add_body(body, [layer for layer in body if isinstance(layer, ResidualBlock)])


class ResidualBlock(keras.layers.Layer):
    """Adds its input to the output of its layers, through a `shortcut` if their channels differ."""

    def __init__(
        self, layers: Sequence[keras.Layer], shortcut: keras.Layer | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.layers, self.shortcut = list(layers), shortcut

    def build(self, input_shape: Shape) -> None:
        stock.built(self.layers, input_shape[-1])
        if self.shortcut is not None:
            self.shortcut.build(input_shape)

    def call(self, features: tf.Tensor, run: Run = plainly) -> tf.Tensor:
        residual = features if self.shortcut is None else run(self.shortcut, features)
        for layer in self.layers:
            features = run(layer, features)
        return residual + features

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if self.shortcut is None:
            return input_shape
        return self.shortcut.compute_output_shape(input_shape)


def gated_stack(
    sizes: GatedCNNLanguageModel | ModelConfig,
    seed: int,
    dtype: Any = "float32",
    padding: str = "causal",
    prefix: str = "",
) -> list[keras.Layer]:
    """The model's body, not yet built. A classifier may inherit one, and a translator has two."""
    weight_norm, layer_norm = sizes.normalisation == "weight", sizes.normalisation == "layer"
    # After a layer norm, a full-sized start would drown out the token vectors.
    gain = 0.3 if layer_norm and not sizes.bottleneck else 1.0

    def convolution(name: str, filters: int, width: int = 1, dilation: int = 1) -> GatedConv1D:
        first = Seeded("lecun_normal", seed, name, gain)
        return GatedConv1D(
            filters,
            width,
            padding,
            dilation,
            sizes.gate,
            weight_norm,
            first,
            dtype=dtype,
            name=name,
        )

    def gated_layer(depth: int) -> list[keras.Layer]:
        name = f"{prefix}layer{depth}"
        width = sizes.filter_sizes[depth % len(sizes.filter_sizes)]
        dilation = sizes.dilations[depth % len(sizes.dilations)]
        layers = [stock.layer_norm(f"{name}_norm", dtype)] if layer_norm else []
        if sizes.bottleneck:
            layers.append(convolution(f"{name}_narrow", sizes.bottleneck))
            layers.append(convolution(name, sizes.bottleneck, width, dilation))
            layers.append(convolution(f"{name}_widen", sizes.num_filters))
        else:
            layers.append(convolution(name, sizes.num_filters, width, dilation))
        return [*layers, stock.dropout(name, sizes.dropout, dtype)]

    def block(start: int) -> ResidualBlock:
        depths = range(start, min(start + sizes.residual_every, sizes.num_layers))
        layers = [layer for depth in depths for layer in gated_layer(depth)]
        shortcut = None
        if start == 0 and sizes.embedding_dim != sizes.num_filters:
            name = f"{prefix}shortcut"
            first = Seeded("lecun_normal", seed, name)
            shortcut = MaskedConv1D(
                sizes.num_filters, 1, weight_norm, kernel_initializer=first, dtype=dtype, name=name
            )
        return ResidualBlock(layers, shortcut, dtype=dtype, name=f"{prefix}block{start}")

    stack = [block(start) for start in range(0, sizes.num_layers, sizes.residual_every)]
    if layer_norm:
        stack.append(stock.layer_norm(f"{prefix}last_norm", dtype))
    return [*stack, stock.dropout(f"{prefix}last", sizes.dropout, dtype)]
