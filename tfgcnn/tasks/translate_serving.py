"""A translator on raw strings: what `predict` runs and `export` saves."""

from typing import Any

import tensorflow as tf

from tfgcnn.config import MOST_BEAMS
from tfgcnn.models.weights import variables_of
from tfgcnn.tasks.search import search
from tfgcnn.tasks.task import Tensors
from tfgcnn.tasks.translate import Decoding, Translate
from tfgcnn.text.featurizer import Featurizer, written_texts

_STRINGS, _WHOLE = tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)


class TranslatorServing(tf.Module):
    """Holds the table and variables but not the Keras model, so that loading it needs no Keras."""

    def __init__(self, task: Translate) -> None:
        super().__init__()
        self._featurizer = featurizer = Featurizer(task.lexicon, task.config.text)
        self._weights = list(variables_of(task.model).values())

        def translate(text: tf.Tensor, beam_size: tf.Tensor, max_new_tokens: tf.Tensor) -> Tensors:
            tokens, cut = featurizer(text)
            beams = tf.clip_by_value(beam_size, 1, MOST_BEAMS)
            found = search(task.model, tokens["ids"], beams, tf.maximum(max_new_tokens, 0))
            return {
                "output": written_texts(found.ids, task.lexicon.written, task.config.text.tokens),
                "log_probability": found.log_probability,
                "truncated": cut,
                "hit_limit": found.hit_limit,
            }

        self.search = tf.function(translate, [_STRINGS, _WHOLE, _WHOLE], autograph=False)

    def signatures(self, usual: Decoding) -> dict[str, Any]:
        """A loaded signature has no optional inputs, so the default one has `usual` built in."""
        plain = tf.function(lambda text: self.search(text, *usual), [_STRINGS], autograph=False)
        return {"serving_default": plain, "search": self.search}
