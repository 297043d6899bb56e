"""A classifier from raw strings to label names: what `predict` runs and `export` saves."""

import tensorflow as tf

from tfgcnn.models.weights import variables_of
from tfgcnn.tasks.classify import Classify
from tfgcnn.tasks.task import Tensors
from tfgcnn.text.featurizer import Featurizer

_TEXT = tf.TensorSpec([None], tf.string, name="text")


class Serving(tf.Module):
    """Holds the table and variables but not the Keras model, so that loading it needs no Keras."""

    def __init__(self, task: Classify, threshold: float) -> None:
        """A text whose likeliest label is below `threshold` gets an empty `label`."""
        super().__init__()
        self._featurizer = featurizer = Featurizer(task.lexicon, task.config.text)
        self._features = task.features
        self._weights = list(variables_of(task.model).values())

        def classify(text: tf.Tensor) -> Tensors:
            tokens, cut = featurizer(text)
            probabilities = tf.nn.softmax(task.model(task.features(tokens)))
            names = tf.constant(task.labels)
            label = tf.gather(names, tf.argmax(probabilities, axis=1))
            return {
                "label": tf.where(tf.reduce_max(probabilities, axis=1) < threshold, "", label),
                "probabilities": probabilities,
                "classes": tf.tile(tf.expand_dims(names, 0), [tf.size(text), 1]),
                "truncated": cut,
            }

        self.serve = tf.function(classify, autograph=False).get_concrete_function(_TEXT)
