import numpy as np
import pytest
import tensorflow as tf

from tfgcnn.tasks.lm.generation import Sampling, draw

CHANCES = np.array([0.15, 0.5, 0.05, 0.3], np.float32)


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "weights"),
    [
        (1.0, 0, 1.0, CHANCES),
        (0.5, 99, 1.0, CHANCES**2),
        (0.0, 0, 1.0, [0, 1, 0, 0]),
        (1e-38, 0, 1.0, [0, 1, 0, 0]),
        (1.0, 3, 1.0, [0.15, 0.5, 0, 0.3]),
        (1.0, 0, 0.6, [0, 0.5, 0, 0.3]),
        (1.0, 2, 0.6, [0, 1, 0, 0]),
        (1.0, 0, 1e-9, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_the_settings_say(temperature, top_k, top_p, weights):
    sampling = Sampling(*map(tf.constant, (temperature, top_k, top_p, 0)))
    one = lambda number: draw(tf.math.log(CHANCES), sampling, number)  # noqa: E731
    drawn = tf.function(lambda: tf.map_fn(one, tf.range(3000)), autograph=False)()
    shares, expected = np.bincount(drawn, minlength=4) / 3000, weights / np.sum(weights)
    np.testing.assert_allclose(shares, expected, atol=0.03)
    assert ((shares == 0) == (expected == 0)).all()
