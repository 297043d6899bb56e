"""What no command may write over: the data that it is given, its models, and their runs' data."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.permissions import Access
from tfgcnn.data.formats.table import is_path
from tfgcnn.data.loading import PATH_FLAGS, is_name
from tfgcnn.data.writing.protection import Protected, access_to
from tfgcnn.runs.exports import find_export
from tfgcnn.runs.folder import RunFolder, versions_in
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.data_flags import IN_MEMORY

_NOUNS = {
    "input": "input file",
    "train_data": "training data",
    "valid_data": "validation data",
    "test_data": "test data",
    "unlabelled_data": "unlabelled data",
    "label_names": "list of labels",
}


def data_files(flags: Mapping[str, Any], whose: str = "the") -> list[Protected]:
    """Takes any flags, and finds those that name data on disk."""
    paths = {
        flag: os.path.expanduser(flags[flag])  # noqa: PTH111
        for flag in ("input", *PATH_FLAGS)
        if is_path(flags.get(flag))
    }
    return [
        Protected(path, f"{whose} {_NOUNS.get(flag, 'data')}")
        for flag, path in paths.items()
        if path != IN_MEMORY and not is_name(path)
    ]


def data_access(flags: Mapping[str, Any]) -> Access:
    """Who may read all the data that the flags name."""
    return access_to(own.path for own in data_files(flags))


def model_files(
    path: Path, whose: str = "the run's", record: RunRecord | None = None, exports: bool = True
) -> list[Protected]:
    """Those of a run or an export, with the run's data. Without `exports`, a run's are left out.

    An export does not know its data, unless it still lies in its run's folder.
    """
    found, folder = [], RunFolder(path)
    if export := find_export(path):
        is_versions = export.kind == "versions"
        places = [path / str(number) for number in versions_in(path)] if is_versions else [path]
        found += [Protected(str(place), f"{whose} model") for place in places]
        above = (RunFolder(parent) for parent in path.resolve().parents[:2])
        folder, record = next((run for run in above if run.started), folder), None
    if folder.started:
        places = folder.own_files
        if exports:
            places += [folder.export, *folder.path.glob("*.onnx")]
        found += [Protected(str(place), f"{whose} {place.name}") for place in places]
        with contextlib.suppress(UserError):
            record = record or read_record(folder)
    if record:
        found += data_files(record.config.flat(), whose)
        if vectors := record.config.model.embeddings:
            found.append(Protected(vectors, f"{whose} pretrained vectors"))
    return found
