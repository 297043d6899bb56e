"""The gated linear unit (Dauphin et al. 2017, arXiv 1612.08083)."""

import tensorflow as tf


def gated(products: tf.Tensor, gate: str = "sigmoid") -> tf.Tensor:
    """Lets the second half of the last axis gate the first. `gate` is "sigmoid" or "silu"."""
    values, gates = tf.split(products, 2, axis=-1)
    return values * (gates * tf.sigmoid(gates) if gate == "silu" else tf.sigmoid(gates))
