"""Making a model ready for use: from a run's folder, from an export, or from a pickle's files."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.opened import OpenedModel, Signatures
from tfgcnn.inference.backend import Backend
from tfgcnn.runs.exports import Export
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord, read_record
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


def open_model(
    folder: RunFolder, record: RunRecord, settings: DeviceConfig, group: WorkerGroup = ALONE
) -> "TrainedModel":
    tf_setup.load_tensorflow()
    from tfgcnn.engine.training.devices import choose_devices

    return class_of(record.config.task)(folder, record, choose_devices(settings, group))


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
        from tfgcnn.inference.onnx_model import OnnxModel

        return model_of(OnnxModel(export.path))
    tf_setup.load_tensorflow()
    from tfgcnn.export.opened import OpenedSavedModel

    return model_of(OpenedSavedModel(export.newest(), settings))


def model_of(source: Backend | Signatures) -> OpenedModel:
    return pkgutil.resolve_name(_EXPORTED[source.metadata.task])(source)


def packed(model: "TrainedModel") -> dict[str, bytes]:
    """The files of a run that holds just this model.

    A pickle keeps those and not the objects, so a later release opens it as it opens any old run.
    """
    with files.scratch() as folder:
        model.keep(RunFolder(Path(folder)))
        return files.packed(Path(folder))


def unpacked(contents: dict[str, bytes], settings: DeviceConfig) -> "TrainedModel":
    with files.unpacked(contents) as path:
        return open_model(folder := RunFolder(path), read_record(folder), settings)
