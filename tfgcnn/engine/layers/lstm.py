"""LSTM layers: two-way, or stacked with dropout between (Zaremba et al. 2014, arXiv 1409.2329).

Keras's LSTM cannot clear its state at a line's start inside a window, and on a GPU it leaves a
cuDNN op in the export. This one is a loop of core ops, and a test holds it to Keras's.
"""

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.linear import Linear


class LSTM(Layer):
    """The gates are in Keras's order: input, forget, cell, output."""

    def __init__(self, name: str, seed: int, inputs: int, units: int) -> None:
        super().__init__(name, seed)
        self.linear = Linear(f"{name}_input", seed, inputs, 4 * units)
        # Starts by remembering (Jozefowicz et al. 2015).
        self.linear.bias.assign(np.repeat([0.0, 1.0, 0.0, 0.0], units))
        self.recurrent = self._weight("recurrent", self._glorot(units, 4 * units))

    def call(
        self, features: tf.Tensor, goes_on: tf.Tensor | None, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Reads a window.

        Args:
            features: float [time, batch, inputs].
            goes_on: float32 [time, batch, 1]: 0 where the state is cleared, and otherwise 1.
            state: float32 [batch, 2, units]: the last output and the cell.

        Returns:
            float32 [time, batch, units], and the next state.
        """
        # Read once, here. Otherwise each replica fetches it from the first GPU at every time step.
        recurrent = tf.identity(self.recurrent.value)

        def advance(last: list[tf.Tensor], now: list[tf.Tensor]) -> list[tf.Tensor]:
            output, cell = last if goes_on is None else (part * now[1] for part in last)
            admit, keep, offer, show = tf.split(now[0] + tf.matmul(output, recurrent), 4, axis=1)
            cell = tf.sigmoid(keep) * cell + tf.sigmoid(admit) * tf.tanh(offer)
            return [tf.sigmoid(show) * tf.tanh(cell), cell]

        inputs = [tf.cast(self.linear(features), tf.float32)]
        inputs += [] if goes_on is None else [goes_on]
        outputs, cells = tf.scan(advance, inputs, tf.unstack(state, axis=1))
        return outputs, tf.stack([outputs[-1], cells[-1]], axis=1)


class TwoWayLSTM(Layer):
    """Reads each text from its start and from its own end, so padding comes last both ways."""

    def __init__(self, name: str, seed: int, inputs: int, units: int) -> None:
        super().__init__(name, seed)
        self._units = units
        self.forward = LSTM(f"{name}_forward", seed, inputs, units)
        self.backward = LSTM(f"{name}_backward", seed, inputs, units)

    def call(self, features: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Maps float [batch, time, inputs] to float32 [batch, time, 2 * units].

        `time` is at least 1. What is returned for padding means nothing.
        """

        def reverse(by_time: tf.Tensor) -> tf.Tensor:
            return tf.reverse_sequence(by_time, lengths, seq_axis=0, batch_axis=1)

        by_time = tf.transpose(features, [1, 0, 2])
        start = tf.zeros([tf.shape(features)[0], 2, self._units])
        forward, _ = self.forward(by_time, goes_on=None, state=start)
        backward, _ = self.backward(reverse(by_time), goes_on=None, state=start)
        return tf.transpose(tf.concat([forward, reverse(backward)], axis=-1), [1, 0, 2])
