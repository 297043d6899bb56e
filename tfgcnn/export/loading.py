"""A SavedModel as the server calls it."""

from pathlib import Path

import tensorflow as tf

from tfgcnn.base import files
from tfgcnn.server.protocol import Columns, Inputs, Request

_KINDS = {tf.string: str, tf.int32: int, tf.float32: float}


class Model:
    def __init__(self, version: Path) -> None:
        try:
            self._loaded = tf.saved_model.load(str(version))
        except (OSError, ValueError, IndexError, tf.errors.OpError) as error:
            raise files.damaged(version, str(error).splitlines()[0].rstrip(".")) from None
        self.signatures: dict[str, Inputs] = {
            name: {
                key: _KINDS[spec.dtype]
                for key, spec in signature.structured_input_signature[1].items()
            }
            for name, signature in self._loaded.signatures.items()
        }
        warm_up = {name: [b"A short text."] for name in self.signatures["serving_default"]}
        self(Request("serving_default", warm_up, {}, by_row=True))

    def __call__(self, request: Request) -> Columns:
        inputs = {name: tf.constant(x) for name, x in {**request.texts, **request.numbers}.items()}
        outputs = self._loaded.signatures[request.signature](**inputs)
        return {name: outputs[name].numpy().tolist() for name in sorted(outputs)}
