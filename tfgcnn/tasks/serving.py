"""A classifier from raw strings to label names: what `predict` runs and `export` saves."""

import tensorflow as tf

from tfgcnn.models.weights import variables_of
from tfgcnn.tasks.classify import Classify
from tfgcnn.tasks.task import Tensors
from tfgcnn.text.featurizer import Featurizer

_TEXT = tf.TensorSpec([None], tf.string, name="text")


class Serving(tf.Module):
    """Holds the table and variables but not the Keras model, so that loading it needs no Keras."""

    def __init__(self, task: Classify) -> None:
        super().__init__()
        self._featurizer = featurizer = Featurizer(task.vocabulary, task.max_length)
        self._weights = list(variables_of(task.model).values())

        def classify(text: tf.Tensor) -> Tensors:
            features, cut = featurizer(text)
            logits = task.model(features)
            names = tf.constant(task.labels)
            return {
                "label": tf.gather(names, tf.argmax(logits, axis=1)),
                "probabilities": tf.nn.softmax(logits),
                "classes": tf.tile(tf.expand_dims(names, 0), [tf.size(text), 1]),
                "truncated": cut,
            }

        self.serve = tf.function(classify, autograph=False).get_concrete_function(_TEXT)
