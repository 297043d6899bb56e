"""The one tokenizer, shared by training, prediction and the export."""

import tensorflow as tf

from tfgcnn.text.normalise import normalise

# Stored vocabularies hold this tokenizer's tokens. A change in what it returns needs a new
# number, and the old behaviour kept for the runs that name the old one.
VERSION = 1

_SPACE = r"[\pZ\p{Cc}\x{200b}]"
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Tham}\p{Tai_Viet}\p{Javanese}\p{Balinese}"
    r"\x{3006}\x{3031}-\x{3035}\x{30fc}"  # Japanese letters that Unicode gives to no one script.
)
_STANDS_ALONE = rf"(?:[{UNSPACED}]|[^\pL\pM\pN ])\pM*"


def split(texts: tf.Tensor, kind: str) -> tf.RaggedTensor:
    """Splits string [batch], any bytes, into string [batch, (time)] as `--tokens` says."""
    if kind == "word":
        return tokenize(texts)
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    return tf.strings.unicode_split(texts, "UTF-8") if kind == "char" else tf.strings.split(texts)


def tokenize(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits into lower-case words, single symbols, and single characters of unspaced scripts.

    Args:
        texts: string [batch], any bytes.

    Returns:
        string [batch, (time)].
    """
    texts = normalise(texts)
    # Before `lower`, which cuts a string at its first NUL, and `split`, which knows only ASCII.
    texts = tf.strings.regex_replace(texts, _SPACE, " ")
    texts = tf.strings.lower(texts, encoding="utf-8")
    texts = tf.strings.regex_replace(texts, _STANDS_ALONE, r" \0 ")
    return tf.strings.split(texts)
