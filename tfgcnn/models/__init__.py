"""Keras layers and models: named tensors in, scores out."""
