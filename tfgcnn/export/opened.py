"""A SavedModel as `tfgcnn.load` opens it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfgcnn.base import files
from tfgcnn.data.columns.profile import PAIR_NAME
from tfgcnn.engine.exported import unpickled_device
from tfgcnn.engine.training.devices import choose_devices
from tfgcnn.export.legacy import inferred_metadata
from tfgcnn.export.loading import LoadedExport
from tfgcnn.runs.exports import stored_metadata
from tfgcnn.settings.training_flags import DeviceConfig
from tfgcnn.tasks.classify.roles import roles_of


class OpenedSavedModel:
    """It keeps a copy of its files, so that it can be pickled after they are gone."""

    def __init__(self, version: Path, settings: DeviceConfig) -> None:
        metadata = stored_metadata(version)  # A newer format is refused before the slow load.
        self._devices = choose_devices(settings)
        with self._devices.scope():
            self._loaded = LoadedExport(version)
            self.metadata = metadata or inferred_metadata(version, self._loaded)
        self._files = files.packed(version)

    def __getstate__(self) -> dict[str, Any]:
        return {"files": self._files, "device": self._devices.settings.device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with files.unpacked(state["files"]) as version:
            vars(self).update(vars(type(self)(version, unpickled_device(state["device"]))))

    def call(self, signature: str, **inputs: Any) -> Mapping[str, np.ndarray]:
        with self._devices.scope():
            return self._loaded.outputs(signature, inputs)

    def outputs(self, *sides: list[bytes]) -> Mapping[str, np.ndarray]:
        return self.call("serving_default", **dict(zip(("text", PAIR_NAME), sides, strict=False)))

    def roles(self, characters: Iterable[str]) -> Mapping[int, str]:
        with self._devices.scope():
            return roles_of(characters, self.metadata.tokens)
