"""Raw strings to the tensors that a model takes, and the ids that one writes back to text."""

from typing import NamedTuple

import tensorflow as tf

from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.long_numbers import FEWEST_DIGITS, FEWEST_IN_A_GROUP, digits
from tfgcnn.engine.text.lookup import hash_table
from tfgcnn.engine.text.tokenizer import split_distinct
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, PADDING_ID, UNKNOWN_ID
from tfgcnn.settings.task_flags import TextConfig

PADDING_PLACE = 0
# oneDNN compiles a matrix product anew for each shape, which in bfloat16 costs more than it saves.
_DISTINCT_MULTIPLE = 32


class Tokens(NamedTuple):
    """A batch of texts as its distinct words.

    Attributes:
        words: int32 [distinct], their ids, amid padding. `PADDING_PLACE` is padding.
        spellings: string [distinct], empty for padding, if the lexicon reads them.
        places: int32 [texts, time], each token's place in `words`. Either axis may be empty.
    """

    words: tf.Tensor
    spellings: tf.Tensor | None
    places: tf.Tensor


def amid_padding(distinct: tf.Tensor, padding: int | str) -> tf.Tensor:
    """Puts padding at `PADDING_PLACE`, and after the others up to a usual size."""
    spare = -(tf.size(distinct) + 1) % _DISTINCT_MULTIPLE
    return tf.concat([[padding], distinct, tf.fill([spare], padding)], axis=0)


class Featurizer(tf.Module):
    """Gives the same tokens for a string as the token store gives for that row in training."""

    def __init__(self, lexicon: Lexicon, config: TextConfig) -> None:
        super().__init__()
        self._kind, self._max_length = config.tokens, config.max_length
        self._spells, self._number_id = lexicon.reads_spellings, lexicon.number_id
        # A table cannot be empty, and no token is.
        self._table = word_table(tf.constant([*lexicon.vocabulary.words, ""]), FIRST_WORD_ID)

    def __call__(self, texts: tf.Tensor) -> tuple[Tokens, tf.Tensor]:
        """Maps string [batch] to its tokens, and bool [batch]: which were cut."""
        spellings, numbered = split_distinct(texts, self._kind)
        cut, numbered = numbered.row_lengths() > self._max_length, numbered[:, : self._max_length]
        words = self._table.lookup(spellings)
        if self._number_id:
            is_number = tf.equal(words, UNKNOWN_ID) & _could_be_long_numbers(spellings)
            words = tf.where(is_number, self._number_id, words)
        # Words that lay past the cut go. Unless spellings count, all unknown words become one.
        kept, places = tf.unique(
            numbered.values if self._spells else tf.gather(words, numbered.values)
        )
        places = numbered.with_values(places + 1).to_tensor(PADDING_PLACE)
        if not self._spells:
            return Tokens(amid_padding(kept, PADDING_ID), None, places), cut
        spelled = amid_padding(tf.gather(spellings, kept), "")
        return Tokens(amid_padding(tf.gather(words, kept), PADDING_ID), spelled, places), cut


def _could_be_long_numbers(words: tf.Tensor) -> tf.Tensor:
    """As `could_be_long_numbers`, for strings of any shape."""
    digit = f"[{digits()}]"
    pattern = f"(?s)(?:.*{digit}){{{FEWEST_DIGITS}}}.*|{digit}{{{FEWEST_IN_A_GROUP},}}"
    return tf.strings.regex_full_match(words, pattern)


def word_table(words: tf.Tensor, first_id: int) -> tf.lookup.StaticHashTable:
    return hash_table(words, first_id + tf.range(tf.size(words)), UNKNOWN_ID)
