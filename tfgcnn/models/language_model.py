"""What the language models share: token vectors before their body, and a softmax after it."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.initializers import Seeded
from tfgcnn.models.adaptive_softmax import VECTOR_SPREAD, AdaptiveSoftmax
from tfgcnn.models.model import Model
from tfgcnn.models.neural_cache import NeuralCache
from tfgcnn.models.ngram_embedding import NgramEmbedding

_HASHED_NGRAMS = 131_071  # A prime, so that keys which differ in one token seldom share a row.

# Applies a layer to float [batch, time, channels]. The trainer's takes shortcuts.
Run = Callable[[keras.Layer, tf.Tensor], tf.Tensor]


def plainly(layer: keras.Layer, features: tf.Tensor) -> tf.Tensor:
    """Keras itself hands `training` on to the layer."""
    return layer(features)


def token_vectors(
    name: str, seed: int, ids: int, channels: int, dtype: Any = "float32"
) -> keras.layers.Embedding:
    first = Seeded("normal", seed, name, VECTOR_SPREAD)
    embedding = keras.layers.Embedding(ids, channels, first, dtype=dtype, name=name)
    embedding.build((None, None))
    return embedding


class LanguageModel(Model):
    """Maps int32 [batch, time] ids to float32 [batch, time, vocab_size] logits of each next id.

    The logits are normalised: they are log-probabilities. Id 0 is a line's end, and not padding.

    Args:
        vocab_size: the number of ids, the commonest first.
        num_filters: the channels or units of each layer.
        token_dropout: the share of input tokens that training hides.
        tie_embeddings: share the input and output vectors.
        adaptive_cutoffs: the ids at which the softmax starts a cluster; () for a full softmax.
        ngram_embeddings: add vectors of the last two and three tokens to each token's.
        ngram_rows: how many of those there are. The n-grams are hashed into them.
        neural_cache: favour the tokens that followed similar places earlier in the same row.
    """

    def __init__(
        self,
        vocab_size: int,
        *,
        embedding_dim: int = 128,
        num_filters: int = 128,
        dropout: float = 0.15,
        token_dropout: float = 0.0,
        tie_embeddings: bool = True,
        adaptive_cutoffs: Sequence[int] = (500, 2000, 10_000, 50_000),
        ngram_embeddings: bool = False,
        ngram_rows: int = _HASHED_NGRAMS,
        neural_cache: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size, self.embedding_dim = vocab_size, embedding_dim
        self.num_filters, self.dropout, self.token_dropout = num_filters, dropout, token_dropout
        self.tie_embeddings, self.adaptive_cutoffs = tie_embeddings, tuple(adaptive_cutoffs)
        self.embedding = token_vectors(
            "embedding", self.seed, vocab_size, embedding_dim, self.dtype_policy
        )
        self.ngram_embeddings, self.ngram_rows = ngram_embeddings, ngram_rows
        self.neural_cache = neural_cache
        self.ngrams = None
        if ngram_embeddings:
            self.ngrams = NgramEmbedding(self.seed, vocab_size, ngram_rows, embedding_dim)

    def add_body(self, body: Sequence[keras.Layer], block_ends: Sequence[keras.Layer]) -> None:
        """A subclass ends its constructor with this.

        Args:
            body: layers that in turn map token vectors to `num_filters` channels, left to right.
            block_ends: those of them after which a translator attends to its source.
        """
        dtype, seed = self.dtype_policy, self.seed
        channels = self.embedding_dim if self.tie_embeddings else self.num_filters
        dropouts = [
            stock.dropout("tokens", self.token_dropout, dtype, whole_tokens=True),
            stock.dropout("embedding", self.dropout, dtype),
        ]
        self.body = stock.built([*dropouts, *body], self.embedding_dim)
        self.block_ends = [layer.name for layer in block_ends]
        if channels != self.num_filters:
            self.body.append(stock.dense("projection", seed, self.num_filters, channels, dtype))
        self.softmax = AdaptiveSoftmax(
            seed, channels, self.vocab_size, self.adaptive_cutoffs, self.tie_embeddings
        )
        self.cache = None
        if self.neural_cache:
            self.cache = NeuralCache(seed)
            self.cache.build((None, None, self.vocab_size))
        self.built = True

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        vectors = self.embedding(ids)
        if self.ngrams is not None:
            vectors += tf.cast(self.ngrams(tf.cast(ids, tf.int32)), vectors.dtype)
        features = self.read(vectors)
        logits = self.softmax(features, tied=self.tied_vectors())
        return logits if self.cache is None else self.cache(logits, features=features, ids=ids)

    def read(self, vectors: tf.Tensor, run: Run = plainly) -> tf.Tensor:
        """Maps the tokens' vectors to the features that predict each next token."""
        features = vectors
        for layer in self.body:
            features = run(layer, features)
        return features

    def tied_vectors(self) -> tf.Tensor | None:
        return tf.identity(self.embedding.embeddings.value) if self.tie_embeddings else None

    def compute_output_spec(self, ids: keras.KerasTensor, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor((*ids.shape, self.vocab_size), "float32")
