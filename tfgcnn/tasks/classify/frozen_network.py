"""The one place where a frozen classifier's network becomes layers again."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfgcnn.engine.layers.quantized import fixed_variables
from tfgcnn.engine.layers.weights import restore, variables_of
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.features.word_features import Features
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.classifier import NetworkPath
from tfgcnn.tasks.classify.models.words import Words


class FrozenNetwork(NamedTuple):
    """It holds no Keras object that a SavedModel would store.

    Attributes:
        encode: maps the words' vectors, and for pairs their `shared` and `overlap` features, to
            float32 [batch, features].
        output: maps those to the network's share of the logits, float32 [batch, outputs].
        resources: all that the two read, for a SavedModel to track.
    """

    encode: Callable[[Words, Features], tf.Tensor]
    output: Callable[[tf.Tensor], tf.Tensor]
    resources: list[tf.Variable | tf.Module]


def network_of(frozen: FrozenClassifier) -> FrozenNetwork:
    config, lexicon = ModelConfig(**frozen.network), ClassifierLexicon.of(frozen)
    encoder = ModelConfig(**frozen.encoder) if frozen.encoder else None
    with fixed_variables(int8=frozen.is_quantized):
        path = NetworkPath(
            config,
            lexicon,
            frozen.outputs,
            encoder=encoder,
            pairs=frozen.metadata.pairs,
            network_graph=frozen.network_graph,
        )
    restore(variables := variables_of(path), frozen.weights)
    return FrozenNetwork(path.encode, path.head.__call__, list(variables.values()))
