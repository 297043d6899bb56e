"""The recurrent language model of Zaremba et al. 2014 (arXiv 1409.2329)."""

from typing import Any

import keras

from tfgcnn.engine.layers import stock
from tfgcnn.models.language_model import LanguageModel


@keras.saving.register_keras_serializable("tfgcnn")
class LSTMLanguageModel(LanguageModel):
    """Stacked LSTMs, with dropout between them and never along time. Each call starts afresh.

    It also takes `embedding_dim`, `num_filters`, `dropout`, `token_dropout`, `tie_embeddings`,
    `adaptive_cutoffs`, `ngram_embeddings`, `ngram_rows`, `neural_cache` and `seed`.
    """

    def __init__(self, vocab_size: int, *, num_layers: int = 2, **kwargs: Any) -> None:
        super().__init__(vocab_size, **kwargs)
        self.num_layers = num_layers
        body = []
        for depth in range(num_layers):
            body.append(stock.lstm(f"layer{depth}", self.seed, self.num_filters, self.dtype_policy))
            body.append(stock.dropout(f"layer{depth}", self.dropout, self.dtype_policy))
        self.add_body(body, block_ends=body[1::2])
