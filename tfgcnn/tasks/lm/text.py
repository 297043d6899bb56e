"""Raw strings to a language model's ids, and the ids that it draws back to text."""

import tensorflow as tf

from tfgcnn.engine.text.featurizer import word_table
from tfgcnn.engine.text.tokenizer import UNSPACED
from tfgcnn.engine.text.vocabulary import END_ID, FIRST_WORD_ID, UNKNOWN_ID, Vocabulary
from tfgcnn.tasks.lm.running import END_MARK, UNKNOWN_WORD, split_running_text
from tfgcnn.tasks.lm.spelling import Spelling
from tfgcnn.tasks.lm.subwords import Subwords, piece_bytes

NEEDS_NO_SPACE = rf"[{UNSPACED}。、]\pM*"


def ends_in_space(text: tf.Tensor) -> tf.Tensor:
    """Also true if string [] is empty."""
    return tf.strings.regex_full_match(tf.strings.substr(" " + text, -1, 1), r"\s")


class RunningText(tf.Module):
    """Gives the same ids for a string as the corpus store gives for that text in training."""

    def __init__(self, vocabulary: Vocabulary, kind: str) -> None:
        super().__init__()
        self.kind = kind
        if kind == "subword":
            self._spellings = tf.constant([END_MARK, "", *piece_bytes(vocabulary.words)])
            self._subwords = Subwords(vocabulary)
        else:
            self._spellings = tf.constant([END_MARK, UNKNOWN_WORD, *vocabulary.words])
            self._table, self._spelling = word_table(self._spellings, END_ID), Spelling(vocabulary)

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Maps string [batch] to int32 [batch, (time)]."""
        return self._ids(split_running_text(texts, self.kind))

    def read(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor, tf.Tensor]:
        """Also gives each text's number of unknown tokens, and the nats that spell them."""
        ids, rows = self._ids(words := split_running_text(texts, self.kind)), tf.size(texts)
        if self.kind == "subword":
            return ids, tf.zeros([rows], tf.int32), tf.zeros([rows], tf.float64)
        places = tf.where(tf.equal(ids.values, UNKNOWN_ID))
        owners = tf.gather_nd(ids.value_rowids(), places)
        losses = self._spelling.losses(tf.gather_nd(words.values, places))
        ones = tf.ones_like(owners, tf.int32)
        return ids, *(tf.math.unsorted_segment_sum(x, owners, rows) for x in (ones, losses))

    def prompt(self, prompt: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Splits string [] into int32 [time], and a last word that may be unfinished, or "".

        With whole words, that is an unknown one which some known word starts with.
        """
        words = split_running_text(tf.expand_dims(prompt, 0), self.kind).values
        last = tf.strings.reduce_join(words[-1:])
        if self.kind == "subword":
            is_open = (last != END_MARK) & (last != "")
        else:
            is_open = ~ends_in_space(prompt) & (self._table.lookup(last) == UNKNOWN_ID)
            is_open &= (last != "") & tf.reduce_any(self.fitting(last))
        words = words[: tf.size(words) - tf.cast(is_open, tf.int32)]
        ids = self._ids(tf.RaggedTensor.from_row_starts(words, [0], validate=False)).values
        return ids, tf.where(is_open, last, "")

    def fitting(self, start: tf.Tensor) -> tf.Tensor:
        """Bool [ids]: what the first token may be of a word that begins with string []."""
        spellings = self._spellings
        fits = tf.strings.substr(spellings, 0, tf.strings.length(start)) == start
        if self.kind == "subword":
            sizes = tf.strings.length(spellings)
            inside = tf.strings.substr(tf.fill(spellings.shape, start), 0 * sizes, sizes)
            fits |= (inside == spellings) & (sizes == tf.reduce_max(sizes[inside == spellings]))
        return fits & (tf.range(tf.size(spellings)) >= FIRST_WORD_ID)

    def spelled(self, token: tf.Tensor, spaced: tf.Tensor) -> tf.Tensor:
        """What an id adds to a text: a word has a space before it, unless the text is `spaced`."""
        spelling = tf.gather(self._spellings, token)
        if self.kind == "subword":
            return spelling
        if self.kind == "char":
            return tf.where(tf.equal(token, UNKNOWN_ID), "\ufffd", spelling)
        joins = spaced | tf.equal(token, END_ID)
        if self.kind == "word":
            joins |= tf.strings.regex_full_match(spelling, NEEDS_NO_SPACE)
        return tf.where(joins, spelling, " " + spelling)

    def _ids(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        if self.kind == "subword":
            return self._subwords.ids(words)
        return words.with_values(self._table.lookup(words.values))
