"""A classifier from raw strings to answers: what `predict` runs and `export` saves."""

import tensorflow as tf

from tfgcnn.data.columns.profile import PAIR_NAME
from tfgcnn.engine.grouping import by_length
from tfgcnn.engine.layers.weights import variables_of
from tfgcnn.engine.task import Tensors
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.tasks.classify.task import ClassifierTask

_GROUPS_AT_ONCE = 4


class Serving(tf.Module):
    """Holds the table and variables but not the Keras model, so that loading it needs no Keras."""

    def __init__(self, task: ClassifierTask, thresholds: Thresholds) -> None:
        super().__init__()
        self._featurizer = featurizer = Featurizer(task.lexicon, task.config.text)
        self._features = task.features
        self._weights = list(variables_of(task.model).values())
        self.inputs = names = ("text", PAIR_NAME) if task.config.pairs else ("text",)

        def score(rows: tf.Tensor) -> Tensors:
            tokens, cut = featurizer(tf.reshape(rows, [-1]))
            return {
                "logits": task.model(task.features.of(tokens, task.config.pairs)),
                "cut": tf.reduce_any(tf.reshape(cut, [-1, len(names)]), axis=1),
            }

        def answer(*sides: tf.Tensor) -> Tensors:
            outputs = task.model.head.bias.shape[0]
            none = {"logits": tf.zeros([0, outputs]), "cut": tf.zeros([0], tf.bool)}
            found = by_length(score, tf.stack(sides, axis=1), none, at_once=_GROUPS_AT_ONCE)
            return {**task.answers(found["logits"], thresholds), "truncated": found["cut"]}

        inputs = (tf.TensorSpec([None], tf.string, name=name) for name in names)
        self.serve = tf.function(answer, autograph=False).get_concrete_function(*inputs)
