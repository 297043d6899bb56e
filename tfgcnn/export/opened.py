"""A SavedModel as `tfgcnn.load` opens it."""

import functools
import io
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfgcnn.base import files
from tfgcnn.engine.opened import unpickled_device
from tfgcnn.engine.text.unicode_tables import running_tables, warn_of_other_tables
from tfgcnn.engine.training.devices import choose_devices
from tfgcnn.export.legacy import inferred_metadata
from tfgcnn.export.loading import LoadedExport
from tfgcnn.inference.backend import Scores
from tfgcnn.inference.roles import RoleTable
from tfgcnn.inference.targets import target_class
from tfgcnn.runs.exports import WORD_HASHES, stored_metadata
from tfgcnn.settings.training_flags import DeviceConfig


class OpenedSavedModel:
    """A `Backend`. It keeps a copy of its files, so that it can be pickled after they are gone."""

    def __init__(self, version: Path, settings: DeviceConfig) -> None:
        metadata = stored_metadata(version)  # A newer format is refused before the slow load.
        self._devices = choose_devices(settings)
        with self._devices.scope():
            self._loaded = LoadedExport(version)
            self.metadata = metadata or inferred_metadata(version, self._loaded)
        warn_of_other_tables(self.metadata.unicode_checksum, self.metadata.tokens, version)
        self._files = files.packed(version)

    def __getstate__(self) -> dict[str, Any]:
        return {"files": self._files, "device": self._devices.settings.device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with files.unpacked(state["files"]) as version:
            vars(self).update(vars(type(self)(version, unpickled_device(state["device"]))))

    @property
    def checksum(self) -> int:
        return functools.reduce(
            lambda total, part: zlib.crc32(part, total), self._files.values(), 0
        )

    def word_hashes(self) -> np.ndarray:
        try:
            return np.load(io.BytesIO(self._files[WORD_HASHES.as_posix()]))
        except (KeyError, ValueError, EOFError):
            fix = "Copy the export again, or export its run again."
            raise files.DamagedFile(WORD_HASHES, "it is missing or damaged", fix) from None

    def call(self, signature: str, **inputs: Any) -> Mapping[str, np.ndarray]:
        with self._devices.scope():
            return self._loaded.outputs(signature, inputs)

    def scores(self, *sides: Sequence[bytes]) -> Scores:
        inputs = dict(zip(self.metadata.inputs, sides, strict=True))
        outputs = self.call("serving_default", **inputs)
        return Scores(outputs[target_class(self.metadata.target).output], outputs["truncated"])

    @functools.cached_property
    def roles(self) -> RoleTable:
        return running_tables().role_table(self.metadata.tokens)
