"""A classifier from raw strings to answers: what `predict` runs and `export` saves."""

import tensorflow as tf

from tfgcnn.data.profile import PAIR_NAME
from tfgcnn.models.weights import variables_of
from tfgcnn.tasks.supervised import Supervised
from tfgcnn.tasks.task import Tensors
from tfgcnn.text.featurizer import Featurizer


class Serving(tf.Module):
    """Holds the table and variables but not the Keras model, so that loading it needs no Keras."""

    def __init__(self, task: Supervised, threshold: float) -> None:
        super().__init__()
        self._featurizer = featurizer = Featurizer(task.lexicon, task.config.text)
        self._features = task.features
        self._weights = list(variables_of(task.model).values())

        def answer(text: tf.Tensor, text_pair: tf.Tensor | None = None) -> Tensors:
            tokens, cut = (
                featurizer(text) if text_pair is None else featurizer.pairs(text, text_pair)
            )
            return {**task.answers(task.model(task.features(tokens)), threshold), "truncated": cut}

        names = ("text", PAIR_NAME) if task.config.pairs else ("text",)
        inputs = (tf.TensorSpec([None], tf.string, name=name) for name in names)
        self.serve = tf.function(answer, autograph=False).get_concrete_function(*inputs)
