"""Running text to the tokens of a language model, line ends included, as TensorFlow ops."""

import tensorflow as tf

from tfgcnn.engine.text.tokenizer import split

END_MARK = "\n"
UNKNOWN_WORD = "<unk>"


def with_line_feeds(texts: tf.Tensor, kind: str) -> tf.Tensor:
    """Makes string [batch] valid UTF-8, with one kind of line end unless each character counts."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    return texts if kind == "char" else tf.strings.regex_replace(texts, r"\r\n?", END_MARK)


def split_running_text(texts: tf.Tensor, kind: str) -> tf.RaggedTensor:
    """Splits by `--tokens`. Each line end becomes END_MARK, and none is added after the last line.

    Args:
        texts: string [batch], any bytes. Bad ones become U+FFFD.

    Returns:
        string [batch, (time)].
    """
    texts = with_line_feeds(texts, kind)
    if kind in ("char", "subword"):
        return split(texts, kind)
    lines = tf.strings.split(texts, END_MARK)
    words = split(lines.values, kind)
    ended = tf.range(words.nrows()) + 1 < tf.gather(lines.row_limits(), lines.value_rowids())
    marks = tf.cast(ended, tf.int64)
    ends = tf.RaggedTensor.from_row_lengths(
        tf.fill([tf.reduce_sum(marks)], END_MARK), marks, validate=False
    )
    tokens = tf.concat([words, ends], axis=1)
    return tf.RaggedTensor.from_row_splits(
        tokens.values, tf.gather(tokens.row_splits, lines.row_splits), validate=False
    )
