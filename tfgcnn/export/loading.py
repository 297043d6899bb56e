"""A SavedModel as the server calls it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfgcnn.base import files
from tfgcnn.engine.paths import plain_path
from tfgcnn.export.warmup import check_warmup
from tfgcnn.runs.folder import EXTRA_ASSETS

_KINDS = {tf.string: str, tf.int32: int, tf.float32: float}


class LoadedExport:
    def __init__(self, version: Path) -> None:
        try:
            with plain_path(version) as plain:
                self._loaded = tf.saved_model.load(plain)
                check_warmup(Path(plain, EXTRA_ASSETS))
            names = self._loaded.signatures["serving_default"].structured_input_signature[1]
        except (MemoryError, tf.errors.ResourceExhaustedError):
            raise
        except Exception as error:  # Damage shows as errors of many kinds.
            reason = (str(error).splitlines() or ["it is damaged"])[0].rstrip(".")
            fix = "Write a new version with export, or mend the run's own with --resume."
            raise files.DamagedFile(version, reason, fix) from None
        self.signatures: dict[str, dict[str, type]] = {
            name: {
                key: _KINDS[spec.dtype]
                for key, spec in signature.structured_input_signature[1].items()
            }
            for name, signature in self._loaded.signatures.items()
        }
        warm_up = {name: [b"A short text."] for name in names}
        self("serving_default", warm_up)

    def __call__(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, list[Any]]:
        tensors = {name: tf.convert_to_tensor(value) for name, value in inputs.items()}
        outputs = self._loaded.signatures[signature](**tensors)
        return {name: outputs[name].numpy().tolist() for name in sorted(outputs)}
