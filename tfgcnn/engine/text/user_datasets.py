"""Checking a user's `tf.data.Dataset`, and reading it as chunks of texts and their labels."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfgcnn.base.errors import UserError
from tfgcnn.engine.text.chunks import in_chunks


def text_chunks(texts: tf.data.Dataset) -> tf.data.Dataset:
    """Gives chunks of string [batch]. Of (text, label) pairs it takes the texts."""
    _check_texts(texts, "texts")

    def flat(*element: Any) -> tuple[tf.Tensor]:
        return (tf.reshape(_text_and_label(*element)[0], [-1]),)

    return in_chunks(texts, flat)


def labelled_chunks(pairs: tf.data.Dataset) -> tf.data.Dataset:
    """Gives chunks of string [batch], each with its labels, [batch, ...]."""
    text, label = _check_texts(pairs, "pairs")
    if not isinstance(label, tf.TensorSpec):
        raise UserError(
            f"pairs has no labels: its elements are {pairs.element_spec}.",
            "Give (text, label) pairs, or use texts.batch(64).map(vocabulary.encode).",
        )
    if label.dtype == tf.string:
        raise UserError(
            "pairs has labels that are strings, and a Keras loss takes numbers.",
            "Map them with keras.layers.StringLookup(vocabulary=names, num_oov_indices=0).",
        )
    rank = text.shape.rank or 0
    one_label = label.shape[rank:] if label.shape.rank else tf.TensorShape([])
    if not (label.shape[:rank].is_compatible_with(text.shape) and one_label.is_fully_defined()):
        raise UserError(
            f"pairs has texts of shape {text.shape}, but labels of shape {label.shape}.",
            "Give each text one label, of a fixed shape.",
        )

    def flat(*element: Any) -> tuple[tf.Tensor, tf.Tensor]:
        texts, labels = _text_and_label(*element)
        return tf.reshape(texts, [-1]), tf.reshape(labels, [tf.size(texts), *one_label])

    return in_chunks(pairs, flat)


def _check_texts(dataset: Any, name: str) -> tuple[tf.TensorSpec, Any]:
    """Returns the specs of its text and its label."""
    if not isinstance(dataset, tf.data.Dataset):
        raise UserError(
            f"{name} is a {type(dataset).__name__}, not a tf.data.Dataset.",
            "Choose one split, or wrap it with tf.data.Dataset.from_tensor_slices.",
        )
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError(f"{name} never ends.", "Give it before repeat(), or limit it with take().")
    spec = dataset.element_spec
    text, label = _text_and_label(*spec) if type(spec) is tuple else _text_and_label(spec)
    if not (isinstance(text, tf.TensorSpec) and text.dtype == tf.string):
        raise UserError(
            f"{name} has no text in its elements, which are {spec}.",
            'Use map() to give strings, (text, label) pairs, or dicts with "text" and "label".',
        )
    return text, label


def _text_and_label(first: Any, *others: Any) -> tuple[Any, Any]:
    """Takes an element as `Dataset.map` passes it. What it lacks is None."""
    if isinstance(first, Mapping) and not others:
        return first.get("text"), first.get("label")
    return first, others[0] if len(others) == 1 else None
