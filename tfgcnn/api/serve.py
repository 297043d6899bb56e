"""The `serve` command: the server, round a run's SavedModel."""

from pathlib import Path
from typing import Any

from tfgcnn.api.run import find_run
from tfgcnn.base import tf_setup
from tfgcnn.server.protocol import Model
from tfgcnn.server.start import serve_export


def serve(run_dir: str | None = None, **settings: Any) -> None:
    serve_export(find_run(run_dir), _load, **settings)


def _load(version: Path) -> Model:
    tf_setup.load_tensorflow()
    from tfgcnn.export.loading import LoadedExport

    return LoadedExport(version)
