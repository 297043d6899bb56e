"""Saving a model in TensorFlow Serving's layout: one numbered folder for each version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.export.quantization import Quantization
from tfgcnn.export.warmup import write_warmup
from tfgcnn.runs.folder import EXTRA_ASSETS, QUANTIZATION, versions_in


def next_version(parent: Path) -> Path:
    return parent / str(max(versions_in(parent), default=0) + 1)


def write_saved_model(
    model: TrainedModel,
    parent: Path,
    settings: Mapping[str, Any],
    quantization: Quantization | None,
) -> Path:
    """Returns the new version's folder, which appears whole: a server may be watching."""
    if (parent / "saved_model.pb").exists():
        raise UserError(f"{parent} is itself a SavedModel. Give --output the folder above it.")
    servable = model.servable(quantization.task if quantization else model.for_export(), **settings)
    version = next_version(parent)
    with files.staged(version) as partial:
        (partial / EXTRA_ASSETS).mkdir(parents=True)
        try:
            with tf_setup.tensorflow_hushed():  # It takes several models' traces for retracing.
                tf.saved_model.save(servable.module, str(partial), servable.signatures)
            write_warmup(partial / EXTRA_ASSETS, servable.inputs)
        except tf.errors.OpError as error:
            raise files.WriteError(version, files.system_reason(error.message)) from None
        if quantization:
            size = sum(path.stat().st_size for path in partial.rglob("*") if path.is_file())
            quantization.report["folder_bytes"] = size
            files.write_json(partial / EXTRA_ASSETS / QUANTIZATION, quantization.report)
    return version
