"""Named sets of flags."""

from typing import Any

# Spelled out rather than taken from the defaults, so that it stays put when they move.
_PLAIN: dict[str, Any] = {
    "embedding_dim": 128,
    "filter_sizes": (1, 2, 3),
    "num_filters": 128,
    "dropout": 0.5,
}

PRESETS: dict[str, dict[str, Any]] = {
    "plain": _PLAIN,
    # Kim 2014 (arXiv 1408.5882), CNN-rand.
    "kim2014": {
        **_PLAIN,
        "model": "text_cnn",
        "embedding_dim": 300,
        "filter_sizes": (3, 4, 5),
        "num_filters": 100,
        "max_norm": 3.0,
        "optimizer": "adadelta",
        "batch_size": 50,
        "epochs": 25,
        "patience": 5,
        "warmup_steps": 0,
        "decay": "none",
        "clip_norm": 0.0,
        "sparse_updates": False,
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
}
