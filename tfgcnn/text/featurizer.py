"""Raw strings to the named tensors that a model takes."""

import tensorflow as tf

from tfgcnn.text.tokenizer import tokenize
from tfgcnn.text.vocabulary import FIRST_WORD_ID, PADDING_ID, UNKNOWN_ID, Vocabulary


class Featurizer(tf.Module):
    """Gives the same ids for a string as the token store gives for that row in training."""

    def __init__(self, vocabulary: Vocabulary, max_length: int) -> None:
        super().__init__()
        self._max_length = max_length
        # A table cannot be empty, and no token is a space.
        words = tf.constant([*vocabulary.words, " "])
        ids = FIRST_WORD_ID + tf.range(tf.size(words))
        self._table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(words, ids), UNKNOWN_ID
        )

    def __call__(self, texts: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Maps string [batch] to the features, and to bool [batch]: which texts were cut."""
        tokens = tokenize(texts)
        cut = tokens.row_lengths() > self._max_length
        ids = tokens.with_values(self._table.lookup(tokens.values))
        time = tf.minimum(ids.bounding_shape(axis=1), self._max_length)
        return {"ids": ids.to_tensor(PADDING_ID, shape=[ids.nrows(), time])}, cut
