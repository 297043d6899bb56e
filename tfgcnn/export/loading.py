"""A SavedModel as the server calls it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfgcnn.base import files

_KINDS = {tf.string: str, tf.int32: int, tf.float32: float}


class LoadedExport:
    def __init__(self, version: Path) -> None:
        try:
            self._loaded = tf.saved_model.load(str(version))
        except (OSError, ValueError, IndexError, tf.errors.OpError) as error:
            raise files.damaged(version, str(error).splitlines()[0].rstrip(".")) from None
        self.signatures: dict[str, dict[str, type]] = {
            name: {
                key: _KINDS[spec.dtype]
                for key, spec in signature.structured_input_signature[1].items()
            }
            for name, signature in self._loaded.signatures.items()
        }
        warm_up = {name: [b"A short text."] for name in self.signatures["serving_default"]}
        self("serving_default", warm_up)

    def __call__(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, list[Any]]:
        tensors = {name: tf.constant(value) for name, value in inputs.items()}
        outputs = self._loaded.signatures[signature](**tensors)
        return {name: outputs[name].numpy().tolist() for name in sorted(outputs)}
