"""The shortcut for one convolution over word vectors that is max-pooled straight away."""

import tensorflow as tf

from tfgcnn.engine.layers.core import Convolution
from tfgcnn.tasks.classify.models.fast.conv_pool_eval import pooled_responses
from tfgcnn.tasks.classify.models.fast.conv_pool_train import winning_responses
from tfgcnn.tasks.classify.models.words import Words


def relu_pooled(convolution: Convolution, words: Words, training: bool) -> tf.Tensor:
    """ReLU keeps the order of responses, so it can wait until one is left."""
    pool = winning_responses if training else pooled_responses
    return tf.nn.relu(pool(convolution, words, lambda sums: sums))


def gate_pooled(convolution: Convolution, words: Words, training: bool) -> tf.Tensor:
    pool = winning_responses if training else pooled_responses
    return pool(convolution, words, lambda values, gates: values * tf.sigmoid(gates), parts=2)
