"""Raw strings to the tensors that a model takes, and the ids that one writes back to text."""

import tensorflow as tf

from tfgcnn.config import TextConfig
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.lookup import hash_table
from tfgcnn.text.running import END_MARK, UNKNOWN_WORD, split_running_text
from tfgcnn.text.tokenizer import UNSPACED, split_distinct
from tfgcnn.text.vocabulary import END_ID, FIRST_WORD_ID, PADDING_ID, UNKNOWN_ID, Vocabulary
from tfgcnn.text.word_features import PADDING_PLACE, Tokens, amid_padding

_NEEDS_NO_SPACE = rf"[{UNSPACED}。、]\pM*"


class Featurizer(tf.Module):
    """Gives the same tokens for a string as the token store gives for that row in training."""

    def __init__(self, lexicon: Lexicon, config: TextConfig) -> None:
        super().__init__()
        self._kind, self._max_length = config.tokens, config.max_length
        self._spells = lexicon.reads_spellings
        # A table cannot be empty, and no token is.
        self._table = _table(tf.constant([*lexicon.vocabulary.words, ""]), FIRST_WORD_ID)

    def __call__(self, texts: tf.Tensor) -> tuple[Tokens, tf.Tensor]:
        """Maps string [batch] to its tokens, and bool [batch]: which were cut."""
        spellings, numbered = split_distinct(texts, self._kind)
        cut, numbered = numbered.row_lengths() > self._max_length, numbered[:, : self._max_length]
        words = self._table.lookup(spellings)
        # Words that lay past the cut go. Unless spellings count, all unknown words become one.
        kept, places = tf.unique(
            numbered.values if self._spells else tf.gather(words, numbered.values)
        )
        places = numbered.with_values(places + 1).to_tensor(PADDING_PLACE)
        if not self._spells:
            return Tokens(amid_padding(kept, PADDING_ID), None, places), cut
        spelled = amid_padding(tf.gather(spellings, kept), "")
        return Tokens(amid_padding(tf.gather(words, kept), PADDING_ID), spelled, places), cut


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
    return hash_table(words, first_id + tf.range(tf.size(words)), UNKNOWN_ID)
