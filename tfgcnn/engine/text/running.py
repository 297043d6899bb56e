"""Running text to the tokens of a language model, line ends included, as TensorFlow ops."""

import tensorflow as tf

from tfgcnn.engine.text.tokenizer import split

END_MARK = "\n"
UNKNOWN_WORD = "<unk>"


def split_running_text(texts: tf.Tensor, kind: str) -> tf.RaggedTensor:
    """Splits by `--tokens`. Each line end becomes END_MARK, and none is added after the last line.

    Args:
        texts: string [batch], any bytes. Bad ones become U+FFFD.

    Returns:
        string [batch, (time)].
    """
    if kind == "char":
        return split(texts, kind)
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    lines = tf.strings.split(tf.strings.regex_replace(texts, r"\r\n?", "\n"), "\n")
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
