"""Checkpoints: one .npz file each, of named arrays and a JSON state, checksummed by zip."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.log import logger

_KEPT = 2
_STATE = "state.json"


class Checkpoint(NamedTuple):
    path: Path
    arrays: dict[str, np.ndarray]
    state: dict[str, Any]
    lexicon: dict[str, int] | None


class Checkpoints:
    """The latest two, to resume from, and the best weights, to use."""

    def __init__(self, folder: Path, lexicon: Mapping[str, int] | None = None) -> None:
        """`lexicon` has the checksums of the vocabulary files that the weights belong to."""
        self._folder, self._lexicon = folder, lexicon
        self.best_path = folder / "best.npz"

    def save(self, step: int, arrays: Mapping[str, np.ndarray], state: Mapping[str, Any]) -> None:
        self._write(self._folder / f"step-{step:08d}.npz", arrays, state)
        paths = self.by_step()
        # Any later one is a damaged file that this run has fallen back from.
        kept = [number for number in paths if number <= step][-_KEPT:]
        for number in paths.keys() - kept:
            paths[number].unlink()

    def save_best(self, step: int, weights: Mapping[str, np.ndarray], seconds: float = 0) -> None:
        self._write(self.best_path, weights, {"step": step, "seconds": seconds})

    def keep_latest(self, count: int) -> None:
        for path in list(self.by_step().values())[::-1][count:]:
            files.remove(path)

    def by_step(self) -> dict[int, Path]:
        found = (re.fullmatch(r"step-(\d+)\.npz", path.name) for path in self._folder.glob("*"))
        return dict(sorted((int(name[1]), self._folder / name[0]) for name in found if name))

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that can be read, if any."""
        paths = list(self.by_step().values())
        while paths:
            path = paths.pop()
            try:
                return self._read(path)
            except files.DamagedFile:
                instead = (
                    f"Falling back to {paths[-1].name}" if paths else "There is no earlier one"
                )
                logger.warning(f"{path} is damaged. {instead}.")
        return None

    def best(self) -> Checkpoint | None:
        return self._read(self.best_path) if self.best_path.exists() else None

    def has_best(self) -> bool:
        try:
            return self.best() is not None
        except files.DamagedFile:
            return False

    def _write(
        self, path: Path, arrays: Mapping[str, np.ndarray], state: Mapping[str, Any]
    ) -> None:
        stored = json.dumps({**state, "lexicon": self._lexicon})
        files.write_arrays(path, {**arrays, _STATE: np.array(stored)})

    def _read(self, path: Path) -> Checkpoint:
        arrays = files.read_arrays(path, "checkpoint")
        try:
            state = json.loads(arrays.pop(_STATE).item())
        except (ValueError, KeyError):
            raise files.DamagedFile(path, "the checkpoint is damaged") from None
        lexicon = state.pop("lexicon", None)  # Format 1 has none.
        if self._lexicon and lexicon and lexicon != self._lexicon:
            raise files.DamagedFile(path, "it belongs to another vocabulary")
        return Checkpoint(path, arrays, state, lexicon)
