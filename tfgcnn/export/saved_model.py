"""Saving a model in TensorFlow Serving's layout: one numbered folder for each version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.paths import plain_path
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.export.quantization import Quantization
from tfgcnn.export.warmup import write_warmup
from tfgcnn.inference.keys import hashes_of
from tfgcnn.runs.exports import METADATA, WORD_HASHES
from tfgcnn.runs.folder import EXTRA_ASSETS, QUANTIZATION, versions_in


def next_version(parent: Path) -> int:
    return max(versions_in(parent), default=0) + 1


def write_saved_model(
    model: TrainedModel,
    parent: Path,
    settings: Mapping[str, Any],
    quantization: Quantization | None,
    number: int | None = None,
) -> Path:
    """Returns the new version's folder, which appears whole: a server may be watching.

    It gets the first free number from `number` on, and by default the next.
    """
    if (parent / "saved_model.pb").exists():
        raise UserError(
            f"{parent} is itself a SavedModel.", f"Give {arg('output')} the folder above it."
        )
    servable = model.servable(quantization is not None, **settings)
    version = parent / str(number or next_version(parent))
    with files.partial_for(version) as partial:
        (partial / EXTRA_ASSETS).mkdir(parents=True)
        try:
            # TensorFlow takes several models' traces for retracing.
            with plain_path(partial) as plain, tf_setup.tensorflow_hushed():
                tf.saved_model.save(servable.module, plain, servable.signatures)
                write_warmup(Path(plain, EXTRA_ASSETS), servable.inputs)
        except tf.errors.OpError as error:
            raise files.WriteError(version, files.system_reason(error.message)) from None
        (partial / METADATA).write_text(model.metadata(**settings).to_json(), "ascii")
        if model.record.drift:
            np.save(partial / WORD_HASHES, hashes_of(model.lexicon.vocabulary.words))
        if quantization:
            size = sum(path.stat().st_size for path in partial.rglob("*") if path.is_file())
            quantization.report["folder_bytes"] = size
            files.write_json(partial / EXTRA_ASSETS / QUANTIZATION, quantization.report)
        return _publish(partial, version)


def _publish(partial: Path, version: Path) -> Path:
    """Another export may take a number first. Renaming onto its folder then fails."""
    while True:
        try:
            return partial.rename(version)
        except OSError:
            if not version.exists():
                raise
            version = version.with_name(str(int(version.name) + 1))
