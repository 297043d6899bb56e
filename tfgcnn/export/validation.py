"""Finding the validation rows on which a model is tuned, or an export is judged."""

import contextlib
import dataclasses
import itertools
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, logger
from tfgcnn.data.loading import describe, reader
from tfgcnn.data.scanning import ScannedData, row_key
from tfgcnn.data.splits.near_copies import row_groups, side_groups
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.data_flags import IN_MEMORY

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel

Model = TypeVar("Model", bound="TrainedModel")


class NoValidationRows(UserError):
    """Its message is a reason, for the caller to put in a sentence."""


class HeldOut(NamedTuple, Generic[Model]):
    """`batches` of rows of the scanned `data`, and a `model` that did not train on them."""

    model: Model
    data: Any
    batches: Any


def own_validation(model: Model, folder: RunFolder, settings: dict[str, Any]) -> HeldOut[Model]:
    """A second fit has trained on the validation rows, so the first fit stands in for it."""
    record, first = model.record, model
    if "valid" in record.data:
        data = _own_data(record, "valid")
        with tf_setup.hushed(logger):
            return HeldOut(model, data, model.batches_of(data, **settings))
    data = _own_data(record, "train")
    with tf_setup.hushed(logger):
        if record.refitted:
            first = model.like(folder, dataclasses.replace(record, refitted=False))
        batches = first.held_out(data, **settings)
    if batches is None:
        raise NoValidationRows("it had none")
    return HeldOut(first, data, batches)


def tuning_rows(model: Model, folder: RunFolder, data: ScannedData | None) -> HeldOut[Model]:
    """For a classifier: rows of `data`, or else the run's own."""
    if data is None and "valid" not in model.record.data:
        return own_validation(model, folder, {})
    data = data or _own_data(model.record, "valid")
    rows = untrained_rows(model, data)
    if not len(rows):
        raise NoValidationRows(f"it trained on every row of {data.name}, or on a near copy")
    with tf_setup.hushed(logger):
        batches: Any = model.batches_of(data)
    return HeldOut(model, data, batches.only(rows))


def untrained_rows(
    model: OpenedModel, data: ScannedData, training: ScannedData | None = None
) -> np.ndarray:
    """The numbers of the rows that a threshold may be chosen on.

    A run knows its training texts by their hashes. Their near copies are found only if the
    `training` data is given, or is still where it was.
    """
    if training is None:
        with contextlib.suppress(NoValidationRows):
            training = _own_data(model.record, "train")
    sources = [data, training] if training else [data]
    keys = [row_key(row) for row in itertools.chain(*(own.rows() for own in sources))]
    groups = row_groups(side_groups(row.texts for own in sources for row in own.rows()))
    is_trained = np.isin(groups[: data.size], groups[np.isin(keys, model.trained_texts)])
    if is_trained.any():
        logger.warning(
            f"{data.name}: {is_trained.sum():,} of {counted(data.size, 'row')} are training texts "
            "or near copies of them. Thresholds and calibration leave those out."
        )
    return np.flatnonzero(~is_trained)


def _own_data(record: RunRecord, split: str) -> Any:
    config = record.config
    # A data set of TFDS may have brought its own validation split.
    path = getattr(config.data, f"{split}_data") or config.data.train_data
    if split == "train" and not config.has_labelled_rows:
        raise NoValidationRows("it had none")
    if path == IN_MEMORY:
        raise NoValidationRows("they were rows in memory")
    try:
        with tf_setup.hushed(logger):
            data = reader(config)(path, split, config.data, record.columns)
    except UserError as error:
        raise NoValidationRows(error.reason) from None
    if describe({split: data})[split] != record.data[split]:
        raise NoValidationRows(f"{data.name} has changed")
    return data
