"""The one tokenizer, shared by training, prediction and the export."""

import tensorflow as tf

from tfgcnn.engine.text.normalise import normalise

# Part of the cache's key. Stored vocabularies hold these tokens too, so a change also needs a new
# format version of the run folder, with the old behaviour kept for older runs.
VERSION = 1

SPACE = r"[\pZ\p{Cc}\x{200b}]"
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Tham}\p{Tai_Viet}\p{Javanese}\p{Balinese}"
    r"\x{3006}\x{3031}-\x{3035}\x{30fc}"  # Japanese letters that Unicode gives to no one script.
)
ALONE, MARK = rf"[{UNSPACED}]|[^\pL\pM\pN ]", r"\pM"
_STANDS_ALONE = f"(?:{ALONE}){MARK}*"
NOT_UTF8 = b"\xff"
# No piece reaches out of such a word. The second pattern bounds the steps that cutting one takes.
_EXACT_WORDS = r"[ '\x{2019}]?[\pL\pM]+| ?\pN+| ?[^\s\pL\pM\pN]+|\n|[^\S\n]+", r".{32}"


def split(texts: tf.Tensor, kind: str) -> tf.RaggedTensor:
    """Splits string [batch], any bytes, into string [batch, (time)] as `--tokens` says.

    For subword it gives the words that `Subwords` cuts further. Joined, they are the text.
    """
    if kind == "word":
        return tokenize(texts)
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    if kind == "subword":
        for pattern in _EXACT_WORDS:
            texts = tf.strings.regex_replace(texts, pattern, rb"\0" + NOT_UTF8)
        owners, words, _ = tf.raw_ops.StringSplit(input=texts, delimiter=NOT_UTF8, skip_empty=True)
        rows = tf.size(texts, tf.int64)
        return tf.RaggedTensor.from_value_rowids(words, owners[:, 0], rows, validate=False)
    return tf.strings.unicode_split(texts, "UTF-8") if kind == "char" else tf.strings.split(texts)


def split_distinct(texts: tf.Tensor, kind: str) -> tuple[tf.Tensor, tf.RaggedTensor]:
    """The same, as string [distinct] tokens, and int32 [batch, (time)] places among them."""
    if kind != "word":
        tokens = split(texts, kind).with_row_splits_dtype(tf.int32)
        distinct, places = tf.unique(tokens.values)
        return distinct, tokens.with_values(places)
    # No step of `tokenize` looks across a space, so each run between spaces is done only once.
    owners, runs, _ = tf.raw_ops.StringSplitV2(input=texts, sep="")
    runs, run_places = tf.unique(runs)
    tokens = tokenize(runs)
    distinct, places = tf.unique(tokens.values)
    bounds = tf.cast(tokens.row_splits, tf.int32)
    starts, ends = tf.gather(bounds, run_places), tf.gather(bounds, run_places + 1)
    taken = tf.ragged.range(starts, ends, row_splits_dtype=tf.int32)
    firsts = tf.searchsorted(tf.cast(owners[:, 0], tf.int32), tf.range(tf.size(texts) + 1))
    return distinct, tf.RaggedTensor.from_row_splits(
        tf.gather(places, taken.values), tf.gather(taken.row_splits, firsts), validate=False
    )


def tokenize(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits into lower-case words, single symbols, and single characters of unspaced scripts.

    Args:
        texts: string [batch], any bytes.

    Returns:
        string [batch, (time)].
    """
    texts = normalise(texts)
    # Before `lower`, which cuts a string at its first NUL, and `split`, which knows only ASCII.
    texts = tf.strings.regex_replace(texts, SPACE, " ")
    texts = tf.strings.lower(texts, encoding="utf-8")
    texts = tf.strings.regex_replace(texts, _STANDS_ALONE, r" \0 ")
    return tf.strings.split(texts)
