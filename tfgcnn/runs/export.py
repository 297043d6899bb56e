"""Saving a model in TensorFlow Serving's layout: one numbered folder for each version."""

from pathlib import Path

import tensorflow as tf

from tfgcnn import files
from tfgcnn.errors import UserError
from tfgcnn.tasks.serving import Serving


def add_version(serving: Serving, parent: Path) -> Path:
    """Returns the new version's folder, which appears whole: a server may be watching."""
    if (parent / "saved_model.pb").exists():
        raise UserError(f"{parent} is itself a SavedModel. Give --output the folder above it.")
    numbers = [int(path.name) for path in parent.glob("*") if path.name.isdecimal()]
    version = parent / str(max(numbers, default=0) + 1)
    with files.staged(version) as partial:
        partial.mkdir()
        try:
            tf.saved_model.save(serving, str(partial), {"serving_default": serving.serve})
        except tf.errors.OpError as error:
            raise files.WriteError(version, files.system_reason(error.message)) from None
    return version
