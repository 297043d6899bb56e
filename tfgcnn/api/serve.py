"""The `serve` command: the server, round a run's SavedModel, an export's, or an .onnx file."""

import functools
from pathlib import Path
from typing import Any

from tfgcnn.api.run import find_run
from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.text.unicode_tables import warn_of_other_tables
from tfgcnn.runs.exports import find_export, stored_metadata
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
    from tfgcnn.inference.onnx_model import OnnxModel

    return ServedClassifier(OnnxModel(path))
