"""Noticing when TensorFlow would split a model's texts otherwise than it did in training.

Its lower case and its classes of characters come from the Unicode version that it was built with.
"""

import functools
import importlib.resources

import numpy as np

from tfgcnn.base.errors import arg
from tfgcnn.base.log import logger
from tfgcnn.inference.unicode import UnicodeTables

# Those that have the `released_tables`. A slow test asks the installed one, before it is listed.
CHECKED_VERSIONS = ("2.22.0",)
_STORED = "unicode"  # Its name among a run's arrays.


@functools.cache
def released_tables() -> UnicodeTables:
    """Models that store no tables were trained with these, so the file must never change."""
    stored = importlib.resources.files(__package__) / "unicode_tables.npz"
    return UnicodeTables.from_bytes(stored.read_bytes())


def running_tables() -> UnicodeTables:
    """Those of the installed TensorFlow. Another version is asked once, and its answer cached."""
    import tensorflow as tf

    from tfgcnn.engine.text import cache, probing

    if tf.__version__ in CHECKED_VERSIONS:
        return released_tables()
    return cache.cached(
        "Unicode tables",
        lambda folder: np.savez(folder / "tables.npz", **probing.probed_tables()._asdict()),
        lambda folder: UnicodeTables.from_bytes((folder / "tables.npz").read_bytes()),
    )


def as_arrays(tables: UnicodeTables) -> dict[str, np.ndarray]:
    return {_STORED: np.frombuffer(tables.to_bytes(), np.uint8)}


def tables_among(arrays: dict[str, np.ndarray]) -> UnicodeTables:
    if _STORED not in arrays:
        return released_tables()
    return UnicodeTables.from_bytes(arrays[_STORED].tobytes())


def warn_of_other_tables(checksum: int | None, tokens: str, model: object) -> None:
    """Takes the checksum of the model's tables, if it has one, its --tokens, and its name."""
    if tokens not in ("word", "subword"):
        return
    if running_tables().checksum() != (checksum or released_tables().checksum()):
        logger.warning(
            f"{model} was trained with other Unicode tables than this TensorFlow has, so a text "
            "with rare characters may get other tokens and another answer. Use the TensorFlow "
            f"that trained it, or train it again. An export with {arg('format')}=onnx keeps the "
            "model's own tables."
        )
