"""The `serve` command: the server, round a run, a SavedModel or an .onnx file."""

import contextlib
import functools
from pathlib import Path
from typing import Any

from tfgcnn.api.run import find_run
from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.text.unicode_tables import warn_of_other_tables
from tfgcnn.inference.backend import Backend
from tfgcnn.inference.loading import open_onnx
from tfgcnn.inference.metadata import Metadata
from tfgcnn.runs.exports import find_export, stored_metadata
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.server.protocol import Model
from tfgcnn.server.served_classifier import ServedClassifier
from tfgcnn.server.start import serve_export
from tfgcnn.server.versions import NumberedFolders, OneFile, OneFolder, Source
from tfgcnn.settings.training_flags import DeviceConfig


def serve(run_dir: str | None = None, device: str = "auto", **settings: Any) -> None:
    folder = find_run(run_dir)
    export = find_export(folder.path)
    if export and export.kind == "onnx":
        if device == "gpu":
            raise UserError(
                "An .onnx file is served on the CPU.", f"Leave out {arg('device')}=gpu."
            )
        serve_export(OneFile(export.path), _load_onnx, **settings)
        return
    source: Source
    if export:
        source = (NumberedFolders if export.kind == "versions" else OneFolder)(export.path)
    else:
        tf_setup.share_cores(read_record(folder).config.parallel_branches(training=False))
        source = NumberedFolders(folder.export)
        if not source.after(None):
            raise UserError(
                f"{folder.export} has no version.",
                f"Run export {arg('run_dir')}={folder.path} first.",
            )

    @functools.cache  # Not before the port is bound, and not again for a new version.
    def start_tensorflow() -> None:
        tf_setup.load_tensorflow()
        from tfgcnn.engine.training.devices import choose_devices

        choose_devices(DeviceConfig(device=device, replicas=1))

    def load(version: Path) -> Model:
        metadata = stored_metadata(version)  # Refuses a newer format.
        if not export and device != "gpu" and (backend := _in_core(folder, version, metadata)):
            return ServedClassifier(backend)
        start_tensorflow()
        from tfgcnn.export.loading import LoadedExport

        # The first release's exports do not say which tokens they have.
        checksum, tokens = (
            (metadata.unicode_checksum, metadata.tokens) if metadata else (None, "word")
        )
        warn_of_other_tables(checksum, tokens, version)
        return LoadedExport(version)

    serve_export(source, load, **settings)


def _load_onnx(path: Path) -> Model:
    return ServedClassifier(open_onnx(path))


def _in_core(folder: RunFolder, version: Path, metadata: Metadata | None) -> Backend | None:
    """The run's model, if this version is the one that training wrote of it.

    Any other may have other weights, or int8 ones, and only its SavedModel knows them.
    """
    from tfgcnn.tasks.classify.opened import open_in_core

    with contextlib.suppress(UserError):  # An export works even if its run is damaged.
        record = read_record(source := folder.in_use)
        is_own = record.exported and version.name == str(record.exported["version"])
        if is_own and source.finished and (opened := open_in_core(source, record)):
            backend = opened[1]
            return backend if backend.metadata == metadata else None
    return None
