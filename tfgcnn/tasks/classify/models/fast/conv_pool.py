"""The shortcut for one convolution over word vectors that is max-pooled straight away."""

import tensorflow as tf

from tfgcnn.engine.layers.core import Convolution
from tfgcnn.engine.layers.gates import gated
from tfgcnn.tasks.classify.models.fast.conv_pool_eval import pooled_responses
from tfgcnn.tasks.classify.models.fast.conv_pool_train import winning_responses
from tfgcnn.tasks.classify.models.words import Words


def relu_pooled(convolution: Convolution, words: Words, training: bool) -> tf.Tensor:
    """The bias and ReLU keep the order of responses, so they can wait until one is left."""
    if not training:
        return tf.nn.relu(pooled_responses(convolution, words, lambda sums: sums))
    return tf.nn.relu(convolution.add_bias(winning_responses(convolution, words, tf.identity)))


def gate_pooled(convolution: Convolution, words: Words, training: bool) -> tf.Tensor:
    def activate(responses: tf.Tensor) -> tf.Tensor:
        return gated(convolution.add_bias(responses))

    if training:
        return activate(winning_responses(convolution, words, activate))
    return pooled_responses(convolution, words, lambda x, gates: x * tf.sigmoid(gates), parts=2)
