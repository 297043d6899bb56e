"""Running a classifier's network on a batch's distinct words, by a shortcut if it has one."""

import keras
import tensorflow as tf

from tfgcnn.engine.layers.core import on_gpu
from tfgcnn.engine.layers.lstm_loop import read_both_ways
from tfgcnn.engine.layers.masks import never_empty
from tfgcnn.models import BiLSTM, GatedCNN, TextCNN
from tfgcnn.tasks.classify.models.fast.conv_pool_eval import pooled_responses
from tfgcnn.tasks.classify.models.fast.conv_pool_train import winning_responses
from tfgcnn.tasks.classify.models.words import Words, in_sequence, mask_of


def pooled_features(network: keras.Layer, words: Words, training: bool) -> tf.Tensor:
    """Returns float [batch, features], as the network's own `call` does."""
    if isinstance(network, BiLSTM):
        return _by_our_loop(network, words, training)
    # The other shortcuts save arithmetic, of which a GPU has plenty.
    if not (training and on_gpu()):
        pool = winning_responses if training else pooled_responses
        if isinstance(network, TextCNN):
            # ReLU keeps the order of responses, so it can wait until one is left.
            sums = [pool(layer, words, lambda sums: sums) for layer, _ in network.branches]
            return tf.nn.relu(tf.concat(sums, axis=1))
        if isinstance(network, GatedCNN) and network.num_layers == 1:
            convolutions = [layer.convolution for layer, _ in network.branches]
            return tf.concat([pool(one, words, _gated, parts=2) for one in convolutions], axis=1)
    return network(in_sequence(words, training), mask=mask_of(words), training=training)


def _gated(values: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
    return values * tf.sigmoid(gates)


def _by_our_loop(network: BiLSTM, words: Words, training: bool) -> tf.Tensor:
    features, mask = never_empty(in_sequence(words, training), mask_of(words))
    lengths = tf.maximum(words.lengths, 1)
    for lstm in network.lstms:
        features = read_both_ways(lstm, tf.cast(features, words.vectors.dtype), lengths, training)
    return network.pool(features, mask=mask)
