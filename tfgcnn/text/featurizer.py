"""Raw strings to the tensors that a model takes, and a language model's ids back to text."""

import tensorflow as tf

from tfgcnn.config import TextConfig
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.running import END_MARK, UNKNOWN_WORD, split_running_text
from tfgcnn.text.tokenizer import UNSPACED, split
from tfgcnn.text.vocabulary import END_ID, FIRST_WORD_ID, PADDING_ID, UNKNOWN_ID, Vocabulary


class Featurizer(tf.Module):
    """Gives the same tokens for a string as the token store gives for that row in training."""

    def __init__(self, lexicon: Lexicon, config: TextConfig) -> None:
        super().__init__()
        self._kind, self._max_length = config.tokens, config.max_length
        self._spells = lexicon.reads_spellings
        # A table cannot be empty, and no token is.
        self._table = _table(tf.constant([*lexicon.vocabulary.words, ""]), FIRST_WORD_ID)

    def __call__(self, texts: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Maps string [batch] to what `WordFeatures` takes, and bool [batch]: which were cut."""
        tokens = split(texts, self._kind)
        ids = tokens.with_values(self._table.lookup(tokens.values))
        shape = [ids.nrows(), tf.minimum(ids.bounding_shape(axis=1), self._max_length)]
        padded = {"ids": ids.to_tensor(PADDING_ID, shape=shape)}
        if self._spells:
            padded["spellings"] = tokens.to_tensor("", shape=shape)
        return padded, tokens.row_lengths() > self._max_length


class RunningText(tf.Module):
    """Gives the same ids for a string as the corpus store gives for that text in training."""

    def __init__(self, vocabulary: Vocabulary, kind: str) -> None:
        super().__init__()
        self._kind = kind
        self._spellings = tf.constant([END_MARK, UNKNOWN_WORD, *vocabulary.words])
        self._table = _table(self._spellings, END_ID)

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
            joins |= tf.strings.regex_full_match(spelling, rf"[{UNSPACED}。、]\pM*")
        return tf.where(joins, spelling, " " + spelling)


def _table(words: tf.Tensor, first_id: int) -> tf.lookup.StaticHashTable:
    ids = first_id + tf.range(tf.size(words))
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, ids), UNKNOWN_ID)
