"""The ids that a translator writes back to text."""

import tensorflow as tf

from tfgcnn.engine.text.running import UNKNOWN_WORD
from tfgcnn.engine.text.vocabulary import END_ID, Vocabulary
from tfgcnn.tasks.lm.text import NEEDS_NO_SPACE


def output_spellings(vocabulary: Vocabulary, kind: str) -> list[str]:
    """What a translator writes for each id. The end mark is nothing."""
    return ["", "\ufffd" if kind == "char" else UNKNOWN_WORD, *vocabulary.words]


def written_texts(ids: tf.Tensor, vocabulary: Vocabulary, kind: str) -> tf.Tensor:
    """Maps int32 [batch, time], padded with end marks, to string [batch]."""
    tokens = tf.gather(tf.constant(output_spellings(vocabulary, kind)), ids)
    if kind != "char":
        joins = tf.equal(ids, END_ID) | tf.equal(tf.range(tf.shape(ids)[1]), 0)
        if kind == "word":
            joins |= tf.strings.regex_full_match(tokens, NEEDS_NO_SPACE)
        tokens = tf.where(joins, tokens, " " + tokens)
    return tf.strings.reduce_join(tokens, axis=1)
