"""Raw strings to a language model's ids, and the ids that it draws back to text."""

import tensorflow as tf

from tfgcnn.engine.text.featurizer import (
    word_table,
)
from tfgcnn.engine.text.running import END_MARK, UNKNOWN_WORD, split_running_text
from tfgcnn.engine.text.tokenizer import UNSPACED
from tfgcnn.engine.text.vocabulary import END_ID, UNKNOWN_ID, Vocabulary

NEEDS_NO_SPACE = rf"[{UNSPACED}。、]\pM*"


class RunningText(tf.Module):
    """Gives the same ids for a string as the corpus store gives for that text in training."""

    def __init__(self, vocabulary: Vocabulary, kind: str) -> None:
        super().__init__()
        self._kind = kind
        self._spellings = tf.constant([END_MARK, UNKNOWN_WORD, *vocabulary.words])
        self._table = word_table(self._spellings, END_ID)

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Maps string [batch] to int32 [batch, (time)]."""
        tokens = split_running_text(texts, self._kind)
        return tokens.with_values(self._table.lookup(tokens.values))

    def spelled(self, token: tf.Tensor, spaced: tf.Tensor) -> tf.Tensor:
        """What an id adds to a text: a word has a space before it, unless the text is `spaced`."""
        spelling = tf.gather(self._spellings, token)
        if self._kind == "char":
            return tf.where(tf.equal(token, UNKNOWN_ID), "\ufffd", spelling)
        joins = spaced | tf.equal(token, END_ID)
        if self._kind == "word":
            joins |= tf.strings.regex_full_match(spelling, NEEDS_NO_SPACE)
        return tf.where(joins, spelling, " " + spelling)
