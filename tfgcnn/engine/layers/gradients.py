"""Writing a gradient out by hand, without keeping its graph alive for good."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def custom_gradient(forward: Callable[..., tuple[Any, Callable]]) -> Callable[..., Any]:
    """As `tf.custom_gradient`, whose registry never drops a traced gradient function.

    Through its tensors that would hold a whole model, so here the graph owns the function instead.
    """

    @functools.wraps(forward)
    def weakly(*arguments: tf.Tensor) -> tuple[Any, Callable]:
        result, gradient = forward(*arguments)
        if tf.executing_eagerly():
            return result, gradient
        graph = tf.nest.flatten(result)[0].graph
        graph.tfgcnn_gradients = [*getattr(graph, "tfgcnn_gradients", ()), gradient]
        reference: Any = weakref.ref(gradient)
        return result, lambda *upstream: reference()(*upstream)

    return tf.custom_gradient(weakly)
