"""Finding the validation rows on which an export is tuned or judged."""

import dataclasses
from typing import Any

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import logger
from tfgcnn.data.loading import describe, reader
from tfgcnn.engine.task import Batches
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.data_flags import IN_MEMORY


def own_validation(
    model: TrainedModel, folder: RunFolder, settings: dict[str, Any]
) -> tuple[TrainedModel, Batches]:
    """A second fit has trained on the validation rows, so the first fit stands in for it.

    Raises:
        UserError: whose first sentence says why the rows cannot be had.
    """
    record = model.record
    config, split = record.config, "valid" if "valid" in record.data else "train"
    # A data set of TFDS may have brought its own validation split.
    path = getattr(config.data, f"{split}_data") or config.data.train_data
    if split == "train" and not config.has_labelled_rows:
        raise UserError("it had none")
    if path == IN_MEMORY:
        raise UserError("they were rows in memory")
    with tf_setup.hushed(logger):
        data = reader(config)(path, split, config.data, record.columns)
        if describe({split: data})[split] != record.data[split]:
            raise UserError(f"{data.name} has changed")
        first = model
        if record.refitted:
            first = model.like(folder, dataclasses.replace(record, refitted=False))
        batches = (first.batches_of if split == "valid" else first.held_out)(data, **settings)
    if batches is None:
        raise UserError("it had none")
    return first, batches
