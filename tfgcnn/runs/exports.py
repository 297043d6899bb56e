"""Telling an export from a run folder, since --run_dir takes either."""

from pathlib import Path
from typing import Literal, NamedTuple

from tfgcnn.runs.folder import RunFolder, versions_in

_GRAPH = "saved_model.pb"


class Export(NamedTuple):
    """An .onnx file, a folder of a SavedModel's numbered versions, or one such version."""

    path: Path
    kind: Literal["onnx", "versions", "version"]

    def newest(self) -> Path:
        """The file or the SavedModel's folder to load now."""
        if self.kind != "versions":
            return self.path
        return self.path / str(max(_saved_versions(self.path), default=1))


def find_export(path: Path) -> Export | None:
    """Returns None for a run folder, and for a path that is neither, which `read_record` refuses.

    Any file counts as an .onnx file, and so does a missing one of that suffix. Loading it says
    what is wrong.
    """
    try:
        if RunFolder(path).resumable:
            return None
        if path.is_file() or (path.suffix.lower() == ".onnx" and not path.exists()):
            return Export(path, "onnx")
        if _is_saved_model(path):
            return Export(path, "version")
        return Export(path, "versions") if _saved_versions(path) else None
    except OSError:
        return None


def _saved_versions(parent: Path) -> list[int]:
    return [number for number in versions_in(parent) if _is_saved_model(parent / str(number))]


def _is_saved_model(folder: Path) -> bool:
    """Either part will do, so that one which lacks the other is reported as damaged."""
    return (folder / _GRAPH).exists() or (folder / "variables").is_dir()
