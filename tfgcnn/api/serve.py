"""The `serve` command: the server, round a run's SavedModel."""

from pathlib import Path
from typing import Any

from tfgcnn.api.run import find_run
from tfgcnn.base import tf_setup
from tfgcnn.server.protocol import Model
from tfgcnn.server.start import serve_export
from tfgcnn.settings.training_flags import DeviceConfig


def serve(run_dir: str | None = None, device: str = "auto", **settings: Any) -> None:
    def load(version: Path) -> Model:
        tf_setup.load_tensorflow()
        from tfgcnn.engine.training.devices import choose_devices
        from tfgcnn.export.loading import LoadedExport

        choose_devices(DeviceConfig(device=device, replicas=1))
        return LoadedExport(version)

    serve_export(find_run(run_dir), load, **settings)
