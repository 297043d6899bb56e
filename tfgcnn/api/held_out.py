"""Reading validation or test data for a trained model, as its training data was read."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.formats.table import is_path
from tfgcnn.data.labels.names import exact_key, label_key
from tfgcnn.data.loading import announce, no_such_label, reader
from tfgcnn.data.sources import exact_labels_in
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.settings.data_flags import DataConfig
from tfgcnn.settings.options import Option

PATH = Option(Path, None, "A path.")


def read_for(
    model: OpenedModel, data: Any, split: str, options: DataConfig, reject_label: str | None = None
) -> Any:
    """Takes a path or rows in memory, and returns the task's own kind of scanned data."""
    record = model.record
    data = PATH.parse(f"{split}_data", data) if is_path(data) else data
    read = functools.partial(
        reader(record.config), split=split, config=options, remembered=record.columns
    )
    if reject_label:
        key = exact_key if exact_labels_in(record.columns) else label_key
        if key(reject_label) in map(key, record.labels):
            raise UserError(
                f"The model has learned {reject_label!r} as a class.",
                f"Train it with {arg('reject_label')} too, or leave that out here.",
            )
        read = functools.partial(read, reject_label=reject_label)
    found = _as_labels_or_soft(read, data) if model.may_be_soft else read(data)
    if reject_label and not found.reject_label:
        raise UserError(no_such_label(found, reject_label))
    announce(found)
    return found


def _as_labels_or_soft(read: Callable[..., Any], data: Any) -> Any:
    data = list(data) if isinstance(data, Iterator) else data
    try:
        return read(data)
    except UserError:
        with contextlib.suppress(UserError):
            return read(data, target_type="soft")
        raise
