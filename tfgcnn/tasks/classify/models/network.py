"""What every classifier's network has in common. A subclass is a row of `settings/catalog.py`."""

import abc

import tensorflow as tf

from tfgcnn.engine.layers.core import Layer
from tfgcnn.tasks.classify.models.words import Words, in_sequence


class Network(Layer, abc.ABC):
    """Turns each text's word vectors into `features` numbers, given a config and a seed."""

    def __init__(self, seed: int, features: int) -> None:
        super().__init__("network", seed)
        self.features = features

    @abc.abstractmethod
    def encode(self, vectors: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """The model as published.

        Args:
            vectors: float [batch, time, channels], zero at padding. `time` may be zero.
            lengths: int32 [batch], the real tokens in each text.

        Returns:
            float [batch, features].
        """

    def call(self, words: Words, training: bool = False) -> tf.Tensor:
        """A subclass may take a shortcut here. The tests hold it to `encode`."""
        return self.encode(in_sequence(words, training), words.lengths)
