"""Making a model ready for use: from a run's folder, from an export, or from a pickle's files."""

import dataclasses
import json
import pkgutil
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.opened import OpenedModel, Signatures
from tfgcnn.inference.backend import Backend
from tfgcnn.inference.keys import hashes_of
from tfgcnn.inference.loading import open_onnx
from tfgcnn.runs.exports import Export
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.runs.vocabulary import checksum_of_arrays
from tfgcnn.settings.catalog import class_of
from tfgcnn.settings.training_flags import DeviceConfig

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel

_EXPORTED = {
    "classify": "tfgcnn.tasks.classify.exported:ExportedClassifier",
    "lm": "tfgcnn.tasks.lm.exported:ExportedLanguageModel",
    "seq2seq": "tfgcnn.tasks.translate.exported:ExportedTranslator",
    "encoder": "tfgcnn.tasks.encoder.trained:ExportedEncoder",
}


def open_run(folder: RunFolder, record: RunRecord, settings: DeviceConfig) -> OpenedModel:
    """With no TensorFlow, if the native core covers it and no GPU or replica is asked for."""
    from tfgcnn.tasks.classify.opened import OpenedClassifier, open_in_core

    is_plain = settings.device != "gpu" and (settings.replicas or 1) == 1
    if is_plain and (opened := open_in_core(folder, record)):
        return OpenedClassifier(
            record, *opened, lambda stored: open_model(folder, record, settings, stored=stored)
        )
    return open_model(folder, record, settings)


def open_model(
    folder: RunFolder,
    record: RunRecord,
    settings: DeviceConfig,
    group: WorkerGroup = ALONE,
    stored: Any = None,
) -> "TrainedModel":
    """`stored` is the run's lexicon and checkpoint, if they have been read."""
    tf_setup.load_tensorflow()
    from tfgcnn.engine.training.devices import choose_devices

    devices = choose_devices(settings, group)
    return class_of(record.config.task)(folder, record, devices, stored=stored)


def open_export(export: Export, settings: DeviceConfig) -> OpenedModel:
    if (settings.replicas or 1) > 1:
        raise UserError(
            f"{arg('replicas')} does not apply to an export.", "Leave it out, or give its run."
        )
    if export.kind == "onnx":
        if settings.device == "gpu":
            raise UserError(
                f"{arg('device')}=gpu does not apply to an .onnx file.", "Leave it out."
            )
        return model_of(open_onnx(export.path))
    tf_setup.load_tensorflow()
    from tfgcnn.export.opened import OpenedSavedModel

    return model_of(OpenedSavedModel(export.newest(), settings))


def model_of(source: Backend | Signatures) -> OpenedModel:
    return pkgutil.resolve_name(_EXPORTED[source.metadata.task])(source)


def checksum(model: Any) -> int:
    """Tells one `OpenedModel` from another, wherever its files lie."""
    if model.is_export:
        return _export_files(model).checksum
    fitted = dataclasses.asdict(dataclasses.replace(model.record, exported=None, drift=None))
    described = json.dumps(fitted, sort_keys=True).encode()
    return zlib.crc32(described, checksum_of_arrays(model.arrays()))


def word_hashes(model: Any) -> np.ndarray:
    """Those of the vocabulary of an `OpenedModel` that has figures for `drift`."""
    if model.is_export:
        return _export_files(model).word_hashes()
    return hashes_of(model.lexicon.vocabulary.words)


def _export_files(model: Any) -> Any:
    """An `OnnxFile` or an `OpenedSavedModel`."""
    return getattr(model.source, "file", model.source)


def packed(model: "TrainedModel") -> dict[str, bytes]:
    """The files of a run that holds just this model.

    A pickle keeps those and not the objects, so a later release opens it as it opens any old run.
    """
    with files.scratch() as folder:
        model.keep(RunFolder(Path(folder)))
        return files.packed(Path(folder))


def unpacked(contents: dict[str, bytes], settings: DeviceConfig) -> OpenedModel:
    with files.unpacked(contents) as path:
        return open_run(folder := RunFolder(path), read_record(folder), settings)
