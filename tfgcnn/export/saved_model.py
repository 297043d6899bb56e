"""Saving a model in TensorFlow Serving's layout: one numbered folder for each version."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow as tf

from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.export.warmup import write_warmup
from tfgcnn.runs.folder import EXTRA_ASSETS, versions_in

if TYPE_CHECKING:
    from tfgcnn.engine.trained import Servable


def next_version(parent: Path) -> Path:
    return parent / str(max(versions_in(parent), default=0) + 1)


def add_version(
    servable: "Servable", parent: Path, finish: Callable[[Path], None] = lambda folder: None
) -> Path:
    """Returns the new version's folder, which appears whole: a server may be watching.

    `finish` may add to it before that.
    """
    if (parent / "saved_model.pb").exists():
        raise UserError(f"{parent} is itself a SavedModel. Give --output the folder above it.")
    version = next_version(parent)
    with files.staged(version) as partial:
        (partial / EXTRA_ASSETS).mkdir(parents=True)
        try:
            with tf_setup.tensorflow_hushed():  # It takes several models' traces for retracing.
                tf.saved_model.save(servable.module, str(partial), servable.signatures)
            write_warmup(partial / EXTRA_ASSETS, servable.inputs)
        except tf.errors.OpError as error:
            raise files.WriteError(version, files.system_reason(error.message)) from None
        finish(partial)
    return version
