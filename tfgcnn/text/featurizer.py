"""Raw strings to the tensors that a model takes, and the ids that one writes back to text."""

import tensorflow as tf

from tfgcnn.config import TextConfig
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.running import END_MARK, UNKNOWN_WORD, split_running_text
from tfgcnn.text.tokenizer import UNSPACED, split
from tfgcnn.text.vocabulary import END_ID, FIRST_WORD_ID, PADDING_ID, UNKNOWN_ID, Vocabulary

_NEEDS_NO_SPACE = rf"[{UNSPACED}。、]\pM*"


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

    def pairs(self, first: tf.Tensor, second: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """The same for two strings [batch]. A pair was cut if either text was."""
        padded, cut = self(tf.reshape(tf.stack([first, second], axis=1), [-1]))
        shape = [tf.size(first), 2, tf.shape(padded["ids"])[1]]
        paired = {name: tf.reshape(part, shape) for name, part in padded.items()}
        return paired, tf.reduce_any(tf.reshape(cut, [-1, 2]), axis=1)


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
            joins |= tf.strings.regex_full_match(spelling, _NEEDS_NO_SPACE)
        return tf.where(joins, spelling, " " + spelling)


def output_spellings(vocabulary: Vocabulary, kind: str) -> list[str]:
    """What a translator writes for each id. The end mark is nothing."""
    return ["", "\ufffd" if kind == "char" else UNKNOWN_WORD, *vocabulary.words]


def written_texts(ids: tf.Tensor, vocabulary: Vocabulary, kind: str) -> tf.Tensor:
    """Maps int32 [batch, time], padded with end marks, to string [batch]."""
    tokens = tf.gather(tf.constant(output_spellings(vocabulary, kind)), ids)
    if kind != "char":
        joins = tf.equal(ids, END_ID) | tf.equal(tf.range(tf.shape(ids)[1]), 0)
        if kind == "word":
            joins |= tf.strings.regex_full_match(tokens, _NEEDS_NO_SPACE)
        tokens = tf.where(joins, tokens, " " + tokens)
    return tf.strings.reduce_join(tokens, axis=1)


def _table(words: tf.Tensor, first_id: int) -> tf.lookup.StaticHashTable:
    ids = first_id + tf.range(tf.size(words))
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, ids), UNKNOWN_ID)
