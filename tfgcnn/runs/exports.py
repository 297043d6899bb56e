"""Finding an export where --run_dir points, and reading what it says of itself."""

from pathlib import Path
from typing import Literal, NamedTuple

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.inference.metadata import UNKNOWN_TARGET, Metadata
from tfgcnn.runs.folder import EXTRA_ASSETS, RunFolder, versions_in
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.config import from_flat

METADATA = Path(EXTRA_ASSETS, "tfgcnn.json")  # Within a SavedModel.
WORD_HASHES = Path(EXTRA_ASSETS, "words.npy")  # Those of the vocabulary, for `drift`.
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


def refuse_export(path: Path, flag: str, doing: str) -> None:
    """For what needs a run's checkpoints. A file of another suffix is no likely export."""
    if path.exists() and find_export(path) and (path.is_dir() or path.suffix.lower() == ".onnx"):
        raise UserError(
            f"{path} is an export, which cannot {doing}.", f"Give {arg(flag)} a run's folder."
        )


def stored_metadata(version: Path) -> Metadata | None:
    """That of a SavedModel. Those of release 0.1.0 have none."""
    path = version / METADATA
    try:
        return Metadata.from_json(path.read_bytes(), version)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", "it is damaged")
        raise files.DamagedFile(path, reason, "Copy it again, or export its run again.") from None


def record_of(metadata: Metadata) -> RunRecord:
    """As much of the run's record as an export knows. The other flags have their defaults."""
    flags = {
        "task": metadata.task,
        "target": "label" if metadata.target == UNKNOWN_TARGET else metadata.target,
        "threshold": metadata.threshold,
        "reject_label": metadata.reject_label,
        "tokens": metadata.tokens,
        "max_length": metadata.max_length,
        "pair_column": metadata.columns.get("pair", "text_pair") if metadata.pairs else None,
        "beam_size": metadata.beam_size,
    }
    config = from_flat({name: value for name, value in flags.items() if value is not None})
    return RunRecord(
        config, metadata.labels, {}, metadata.columns, {},
        output_limit=metadata.max_new_tokens, drift=metadata.drift,
    )  # fmt: skip


def _saved_versions(parent: Path) -> list[int]:
    return [number for number in versions_in(parent) if _is_saved_model(parent / str(number))]


def _is_saved_model(folder: Path) -> bool:
    """Either part will do, so that one which lacks the other is reported as damaged."""
    return (folder / _GRAPH).exists() or (folder / "variables").is_dir()
