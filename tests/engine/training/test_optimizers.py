import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import assert_same
from tfgcnn.engine.training.optimizers import Optimizer
from tfgcnn.settings.training_flags import LEARNING_RATES, TrainConfig

START = np.random.default_rng(0).normal(size=(5, 3)).astype("float32")
GRADIENTS = np.random.default_rng(1).normal(size=(6, 5, 3)).astype("float32")
IN_KERAS = {
    "adam": lambda **o: keras.optimizers.AdamW(epsilon=1e-6, **o),
    "sgd": lambda **o: keras.optimizers.SGD(momentum=0.9, **o),
    "nesterov": lambda **o: keras.optimizers.SGD(momentum=0.9, nesterov=True, **o),
    "adadelta": lambda **o: keras.optimizers.Adadelta(rho=0.95, epsilon=1e-6, **o),
}


def ours(name, gradients, weight):
    optimizer = Optimizer({"weight": weight}, TrainConfig(optimizer=name, weight_decay=0.2), {})
    apply = tf.function(optimizer.apply, autograph=False)
    for step, gradient in enumerate(gradients):
        apply([gradient], tf.constant(0.1), tf.constant(step))
    return weight.numpy(), [slot.numpy() for slot in optimizer.slots.values()]


@pytest.mark.parametrize("name", LEARNING_RATES)
def test_dense_and_row_updates_match_keras_and_other_rows_are_left_alone(name):
    expected = keras.Variable(START)
    reference = IN_KERAS[name](learning_rate=0.1, weight_decay=0.2)
    for gradient in GRADIENTS:
        reference.apply([tf.constant(gradient)], [expected])

    dense, _ = ours(name, map(tf.constant, GRADIENTS), keras.Variable(START))
    assert_same(dense, expected.numpy())

    rows, others = [3, 0], [1, 2, 4]
    slices = [tf.IndexedSlices(tf.constant(g[rows]), tf.constant(rows)) for g in GRADIENTS]
    sparse, slots = ours(name, slices, keras.Variable(START))
    assert_same(sparse[rows], expected.numpy()[rows])
    assert np.array_equal(sparse[others], START[others])
    assert not any(slot[others].any() for slot in slots)


def test_biases_do_not_decay():
    after, _ = ours("adam", [tf.zeros(3)], keras.Variable(START[0]))
    assert np.array_equal(after, START[0])
