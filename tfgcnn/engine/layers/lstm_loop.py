"""A shortcut for Keras's LSTM layers: a loop of core ops over their weights.

Keras's own loop is slower, cannot clear its state at a line's start inside a window, and on a GPU
leaves a cuDNN op in the export. The gates are in its order: input, forget, cell, output.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers.core import affine
from tfgcnn.engine.layers.gradients import custom_gradient


def read_window(
    layer: keras.layers.LSTM,
    features: tf.Tensor,
    goes_on: tf.Tensor | None,
    state: tf.Tensor,
    training: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Reads forwards. The products are in the dtype of `features`.

    Args:
        features: float [time, batch, inputs].
        goes_on: float32 [time, batch, 1]: 0 where the state is cleared, and otherwise 1.
        state: float32 [batch, 2, units]: the last output and the cell.
        training: whether a gradient will be taken.

    Returns:
        float32 [time, batch, units], and the next state.
    """
    weights = layer.cell
    # Read once, here. Otherwise each replica fetches it from the first GPU at every time step.
    recurrent = tf.cast(tf.identity(weights.recurrent_kernel.value), features.dtype)
    inputs = tf.cast(affine(features, weights.kernel.value, weights.bias.value), tf.float32)
    if goes_on is None:
        goes_on = tf.ones([tf.shape(features)[0], 1, 1])
    recur = _training_recurrence if training else _recurrence
    outputs, cell = recur(inputs, recurrent, goes_on, state)
    return outputs, tf.stop_gradient(tf.stack([outputs[-1], cell], axis=1))


def read_both_ways(
    layer: keras.layers.Bidirectional, features: tf.Tensor, lengths: tf.Tensor, training: bool
) -> tf.Tensor:
    """Maps float [batch, time, inputs] to float32 [batch, time, 2 * units].

    It reads each text from its start and from its own end, so padding comes last both ways. `time`
    is at least 1. What is returned for padding means nothing.
    """

    def reverse(by_time: tf.Tensor) -> tf.Tensor:
        return tf.reverse_sequence(by_time, lengths, seq_axis=0, batch_axis=1)

    by_time = tf.transpose(features, [1, 0, 2])
    start = tf.zeros([tf.shape(features)[0], 2, layer.forward_layer.units])
    forward, _ = read_window(layer.forward_layer, by_time, None, start, training)
    backward, _ = read_window(layer.backward_layer, reverse(by_time), None, start, training)
    return tf.transpose(tf.concat([forward, reverse(backward)], axis=-1), [1, 0, 2])


def _time_step(recurrent: tf.Tensor) -> Callable[..., list[tf.Tensor]]:
    """It maps the last output and cell, and the inputs, to the next two and then the gates."""
    # In 16 bits, oneDNN multiplies a few rows twice as fast by a transposed matrix.
    transposed = recurrent.dtype != tf.float32
    kernel = tf.transpose(recurrent) if transposed else recurrent

    def advance(last: list[tf.Tensor], now: list[tf.Tensor]) -> list[tf.Tensor]:
        inputs, goes_on = now
        output, cell = (part * goes_on for part in last[:2])
        product = tf.matmul(tf.cast(output, kernel.dtype), kernel, transpose_b=transposed)
        admit, keep, offer, show = tf.split(inputs + tf.cast(product, tf.float32), 4, axis=1)
        admit, keep, show = map(tf.sigmoid, (admit, keep, show))
        offer = tf.tanh(offer)
        cell = keep * cell + admit * offer
        return [show * tf.tanh(cell), cell, admit, keep, offer, show]

    return advance


def _recurrence(
    inputs: tf.Tensor, recurrent: tf.Tensor, goes_on: tf.Tensor, state: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Gives every output and the last cell, and stores nothing else."""
    advance, time = _time_step(recurrent), tf.shape(inputs)[0]

    def more(step: tf.Tensor, last: list[tf.Tensor], outputs: tf.TensorArray) -> tuple[Any, ...]:
        output, cell, *_ = advance(last, [tf.gather(inputs, step), tf.gather(goes_on, step)])
        return step + 1, [output, cell], outputs.write(step, output)

    first = tf.unstack(state, axis=1)
    outputs = tf.TensorArray(tf.float32, time, element_shape=first[0].shape)
    _, (_, cell), outputs = tf.while_loop(lambda step, *_: step < time, more, (0, first, outputs))
    return outputs.stack(), cell


@custom_gradient
def _training_recurrence(
    inputs: tf.Tensor, recurrent: tf.Tensor, goes_on: tf.Tensor, state: tf.Tensor
) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable[..., tuple[tf.Tensor | None, ...]]]:
    """The same, but it keeps every step's gates. No gradient goes to or comes from a state.

    The gradient is written out so that its loop holds only what must wait for the next time step.
    """
    dtype, first = recurrent.dtype, tf.unstack(state, axis=1)
    steps = tf.scan(_time_step(recurrent), [inputs, goes_on], first * 3)
    outputs, cells, admit, keep, offer, show = steps

    def gradient(upstream: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        last_outputs, last_cells = (
            tf.concat([tf.expand_dims(start, 0), steps[:-1]], 0) * goes_on
            for start, steps in zip(first, (outputs, cells), strict=True)
        )
        shown = tf.tanh(cells)
        slopes = [
            tf.raw_ops.SigmoidGrad(y=admit, dy=offer),
            tf.raw_ops.SigmoidGrad(y=keep, dy=last_cells),
            tf.raw_ops.TanhGrad(y=offer, dy=admit),
            tf.raw_ops.SigmoidGrad(y=show, dy=shown),
        ]

        def retreat(later: list[tf.Tensor], now: list[tf.Tensor]) -> list[tf.Tensor]:
            own, goes_on, keep, through_output, *slopes = now
            to_output = later[0] + own
            to_cell = later[1] + to_output * through_output
            to_gates = tf.concat([*map(tf.multiply, [to_cell] * 3 + [to_output], slopes)], 1)
            product = tf.matmul(tf.cast(to_gates, dtype), recurrent, transpose_b=True)
            return [tf.cast(product, tf.float32) * goes_on, to_cell * keep * goes_on, to_gates]

        steps = [upstream, goes_on, keep, tf.raw_ops.TanhGrad(y=shown, dy=show), *slopes]
        zeros = [*map(tf.zeros_like, [*first, inputs[0]])]
        to_inputs = tf.scan(retreat, steps, zeros, reverse=True)[2]
        flat = (tf.cast(tf.reshape(x, [-1, x.shape[-1]]), dtype) for x in (last_outputs, to_inputs))
        return to_inputs, tf.matmul(*flat, transpose_a=True), None, None

    return (outputs, cells[-1]), gradient
