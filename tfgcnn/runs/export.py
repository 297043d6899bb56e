"""Saving a model in TensorFlow Serving's layout: one numbered folder for each version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfgcnn import files
from tfgcnn.errors import UserError


def next_version(parent: Path) -> Path:
    numbers = [int(path.name) for path in parent.glob("*") if path.name.isdecimal()]
    return parent / str(max(numbers, default=0) + 1)


def add_version(serving: tf.Module, signatures: Mapping[str, Any], parent: Path) -> Path:
    """Returns the new version's folder, which appears whole: a server may be watching."""
    if (parent / "saved_model.pb").exists():
        raise UserError(f"{parent} is itself a SavedModel. Give --output the folder above it.")
    version = next_version(parent)
    with files.staged(version) as partial:
        partial.mkdir()
        try:
            tf.saved_model.save(serving, str(partial), signatures)
        except tf.errors.OpError as error:
            raise files.WriteError(version, files.system_reason(error.message)) from None
    return version
