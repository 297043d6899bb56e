"""Keras layers for text. Importing this imports TensorFlow."""

from tfgcnn.base.tf_setup import load_tensorflow

load_tensorflow()

import tfgcnn.tasks.classify.keras_model  # noqa: E402, F401  Registers `Run.keras_model`'s layer.
from tfgcnn.engine.layers.convolution import GatedConv1D  # noqa: E402
from tfgcnn.engine.layers.masks import MaskedGlobalMaxPooling1D  # noqa: E402

__all__ = ["GatedConv1D", "MaskedGlobalMaxPooling1D"]
