"""A translator on raw strings: what `predict` runs and `export` saves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.engine.grouping import by_length
from tfgcnn.engine.layers.weights import variables_of
from tfgcnn.engine.task import Tensors
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.engine.text.tokenizer import split
from tfgcnn.engine.text.vocabulary import PADDING_ID
from tfgcnn.settings.task_flags import MOST_BEAMS
from tfgcnn.tasks.lm.subwords import Subwords
from tfgcnn.tasks.translate.examples import Decoding
from tfgcnn.tasks.translate.search import search
from tfgcnn.tasks.translate.task import TranslatorTask
from tfgcnn.tasks.translate.text import written_texts

OUTPUTS = {
    "output": tf.string,
    "log_probability": tf.float32,
    "truncated": tf.bool,
    "hit_limit": tf.bool,
}
_STRINGS, _WHOLE = tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)


class TranslatorServing(tf.Module):
    """Holds the table and variables but not the Keras model, so that loading it needs no Keras."""

    def __init__(self, task: TranslatorTask) -> None:
        super().__init__()
        self._config = config = task.config.text
        if config.tokens == "subword":
            self._subwords = Subwords(task.lexicon.vocabulary)
        else:
            self._featurizer = Featurizer(task.lexicon, config)
        self._weights = list(variables_of(task.model).values())

        def translate(text: tf.Tensor, beam_size: tf.Tensor, max_new_tokens: tf.Tensor) -> Tensors:
            beams, limit = tf.clip_by_value(beam_size, 1, MOST_BEAMS), tf.maximum(max_new_tokens, 0)

            def some(rows: tf.Tensor) -> Tensors:
                ids, cut = self._sources(rows[:, 0])
                found = search(task.model, ids, beams, limit)
                texts = written_texts(found.ids, task.lexicon.target_vocabulary, config.tokens)
                parts = texts, found.log_probability, cut, found.hit_limit
                return dict(zip(OUTPUTS, parts, strict=True))

            none = {name: tf.constant([], dtype) for name, dtype in OUTPUTS.items()}
            most = tf.maximum(task.most_beams // beams, 1)
            return by_length(some, tf.expand_dims(text, 1), none, most)

        self.search = tf.function(translate, [_STRINGS, _WHOLE, _WHOLE], autograph=False)

    def signatures(self, usual: Decoding) -> dict[str, Any]:
        """A loaded signature has no optional inputs, so the default one has `usual` built in."""
        plain = tf.function(lambda text: self.search(text, *usual), [_STRINGS], autograph=False)
        return {"serving_default": plain, "search": self.search}

    def _sources(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Maps string [batch] to int32 [batch, time], and bool [batch]: which were cut."""
        if self._config.tokens != "subword":
            tokens, cut = self._featurizer(texts)
            return tf.gather(tokens.words, tokens.places), cut
        most = self._config.max_length
        ids = self._subwords.ids(split(texts, "subword")[:, : most + 1])
        return ids[:, :most].to_tensor(PADDING_ID), ids.row_lengths() > most


def results_of(outputs: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What `predict` returns for a batch of a signature's outputs."""
    rows = zip(*(np.asarray(outputs[name]).tolist() for name in OUTPUTS), strict=True)
    return [dict(zip(OUTPUTS, (text.decode(), *rest), strict=True)) for text, *rest in rows]
