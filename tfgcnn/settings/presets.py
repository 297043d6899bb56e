"""Named sets of flags."""

from typing import Any

# Spelled out rather than taken from the defaults, so that it stays put when they move.
_PLAIN: dict[str, Any] = {
    "subwords": False,
    "character_bigrams": False,
    "label_smoothing": 0.0,
    "base_epochs": 4,
    "linear_path": False,
    "embedding_rate": 1.0,
    "calibrate": False,
    "refit": False,
    "embedding_dim": 128,
    "filter_sizes": (1, 2, 3),
    "num_filters": 128,
    "dropout": 0.5,
}
_PTB: dict[str, Any] = {
    "task": "lm",
    "tokens": "whitespace",
    "adaptive_cutoffs": (2000,),
    "patience": 0,  # Most of the gain comes as the learning rate nears zero.
}
_CHARACTERS: dict[str, Any] = {
    "task": "lm",
    "tokens": "char",
    "num_layers": 6,
    "filter_sizes": (4,),
    "dilations": (1, 1, 2, 4, 1, 2),
    "gate": "silu",
    "learning_rate": 3e-3,
    "patience": 0,
}
# The papers' optimizers: no warm-up, no decay, and every row of a table updated in every step.
_AS_PUBLISHED: dict[str, Any] = {"warmup_steps": 0, "decay": "none", "sparse_updates": False}
_PLAIN_GATED_LM: dict[str, Any] = {
    **_AS_PUBLISHED,
    "task": "lm",
    "tokens": "whitespace",
    "tie_embeddings": False,
    "dropout": 0.0,
    "weight_decay": 0.0,
}

PRESETS: dict[str, dict[str, Any]] = {
    "plain": _PLAIN,
    # Kim 2014 (arXiv 1408.5882), CNN-rand.
    "kim2014": {
        **_PLAIN,
        **_AS_PUBLISHED,
        "model": "text_cnn",
        "embedding_dim": 300,
        "filter_sizes": (3, 4, 5),
        "num_filters": 100,
        "max_norm": 3.0,
        "optimizer": "adadelta",
        "batch_size": 50,
        "epochs": 25,
        "patience": 5,
        "clip_norm": 0.0,
        "precision": "float32",
    },
    # The model that benchmarks/ also writes in stock Keras and in PyTorch.
    "benchmark": {
        **_PLAIN,
        "model": "text_cnn",
        "filter_sizes": (3, 4, 5),
        "batch_size": 64,
        "precision": "float32",
    },
    "ptb": {
        **_PTB,
        "embedding_dim": 256,
        "num_filters": 256,
        "num_layers": 4,
        "filter_sizes": (3,),
        "dilations": (1, 2, 4, 8),
        "gate": "silu",
        "dropout": 0.25,
        "token_dropout": 0.1,
        "batch_size": 8,
        "seq_len": 128,
        "epochs": 36,
        "learning_rate": 3e-3,
        "weight_decay": 0.4,
    },
    "ptb_lstm": {
        **_PTB,
        "model": "lstm",
        "embedding_dim": 200,
        "num_filters": 200,
        "num_layers": 2,
        "dropout": 0.15,
        "batch_size": 32,
        "seq_len": 32,
        "epochs": 6,
        "learning_rate": 5e-3,
        "weight_decay": 0.15,
    },
    "shakespeare": {
        **_CHARACTERS,
        "embedding_dim": 192,
        "num_filters": 192,
        "dropout": 0.15,
        "batch_size": 8,
        "seq_len": 128,
        "epochs": 18,
        "weight_decay": 0.5,
    },
    "shakespeare_small": {
        **_CHARACTERS,
        "embedding_dim": 128,
        "num_filters": 128,
        "dropout": 0.0,
        "batch_size": 12,
        "seq_len": 64,
        "max_steps": 2000,
        "weight_decay": 0.3,
    },
    # Approximately GCNN-8 of Dauphin et al. 2017 (arXiv 1612.08083), their model for WikiText-103.
    "dauphin2017": {
        **_PLAIN_GATED_LM,
        "embedding_dim": 280,
        "num_filters": 900,
        "num_layers": 8,
        "filter_sizes": (4,),
        "normalisation": "weight",
        "adaptive_cutoffs": (2000, 10_000, 50_000),
        "optimizer": "nesterov",
        "momentum": 0.99,
        "learning_rate": 1.0,
        "clip_norm": 0.1,
    },
    "billion_word_small": {
        **_PLAIN_GATED_LM,
        "context": "line",
        "vocab_size": 2000,
        "seq_len": 21,
        "embedding_dim": 200,
        "num_layers": 10,
        "filter_sizes": (5,),
        "num_filters": 64,
        "residual_every": 5,
        "adaptive_cutoffs": (0,),
        "batch_size": 1024,
        "optimizer": "adadelta",
        "valid_fraction": 0.2,
    },
}
