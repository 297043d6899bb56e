"""The ids that a translator writes back to text, and to the tokens that it is judged by."""

import re
from collections.abc import Sequence

import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.vocabulary import END_ID, Vocabulary
from tfgcnn.tasks.lm.running import UNKNOWN_WORD
from tfgcnn.tasks.lm.subwords import piece_bytes
from tfgcnn.tasks.lm.text import NEEDS_NO_SPACE

JOINERS = {"word": " ", "whitespace": " ", "char": "", "subword": ""}
_UNKNOWN = {"char": "\ufffd", "subword": ""}


def output_spellings(vocabulary: Vocabulary, kind: str) -> list[str]:
    """What a translator writes for each id. The end mark is nothing."""
    return ["", _UNKNOWN.get(kind, UNKNOWN_WORD), *vocabulary.words]


def written_texts(ids: tf.Tensor, vocabulary: Vocabulary, kind: str) -> tf.Tensor:
    """Maps int32 [batch, time], padded with end marks, to string [batch]."""
    spell = piece_bytes if kind == "subword" else utf8
    tokens = tf.gather(tf.constant(spell(output_spellings(vocabulary, kind))), ids)
    if JOINERS[kind]:
        joins = tf.equal(ids, END_ID) | tf.equal(tf.range(tf.shape(ids)[1]), 0)
        if kind == "word":
            joins |= tf.strings.regex_full_match(tokens, NEEDS_NO_SPACE)
        tokens = tf.where(joins, tokens, " " + tokens)
    # Pieces that are single bytes may not add up to a character.
    texts = tf.strings.reduce_join(tokens, axis=1)
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="ignore")


def judged_tokens(tokens: Sequence[str], kind: str) -> Sequence[str]:
    """Pieces are joined into words, so that no figure depends on how they were cut."""
    if kind != "subword":
        return tokens
    return spaced_words(b"".join(piece_bytes(tokens)).decode(errors="ignore"))


def spaced_words(text: str) -> list[str]:
    """Each has the white space before it, so that they join into the text."""
    return re.findall(r"\s*\S+|\s+", text)
