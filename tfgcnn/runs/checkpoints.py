"""Checkpoints: one .npz file each, of named arrays and a JSON state, checksummed by zip."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import logger

_KEPT = 2
_STATE = "state.json"


class Checkpoint(NamedTuple):
    path: Path
    arrays: dict[str, np.ndarray]
    state: dict[str, Any]


class Checkpoints:
    """The latest two, to resume from, and the best weights, to use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.best_path = folder / "best.npz"

    def save(self, step: int, arrays: Mapping[str, np.ndarray], state: Mapping[str, Any]) -> None:
        _write(self._folder / f"step-{step:08d}.npz", arrays, state)
        paths = self.by_step()
        # Any later one is a damaged file that this run has fallen back from.
        kept = [number for number in paths if number <= step][-_KEPT:]
        for number in paths.keys() - kept:
            paths[number].unlink()

    def save_best(self, step: int, weights: Mapping[str, np.ndarray]) -> None:
        _write(self.best_path, weights, {"step": step})

    def by_step(self) -> dict[int, Path]:
        found = (re.fullmatch(r"step-(\d+)\.npz", path.name) for path in self._folder.glob("*"))
        return dict(sorted((int(name[1]), self._folder / name[0]) for name in found if name))

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that can be read, or None if none was ever saved."""
        paths = list(self.by_step().values())
        while paths:
            path = paths.pop()
            try:
                return _read(path)
            except UserError:
                if not paths:
                    raise
                logger.warning(f"{path} is damaged. Falling back to {paths[-1].name}.")
        return None

    def best(self) -> Checkpoint | None:
        return _read(self.best_path) if self.best_path.exists() else None


def _write(path: Path, arrays: Mapping[str, np.ndarray], state: Mapping[str, Any]) -> None:
    files.write_arrays(path, {**arrays, _STATE: np.array(json.dumps(state))})


def _read(path: Path) -> Checkpoint:
    arrays = files.read_arrays(path, "checkpoint")
    try:
        state = json.loads(arrays.pop(_STATE).item())
    except (ValueError, KeyError):
        raise files.damaged(path, "the checkpoint is damaged") from None
    return Checkpoint(path, arrays, state)
