"""A `Backend` as the server calls it: with the inputs and outputs of its SavedModel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfgcnn.inference.backend import Backend
from tfgcnn.inference.targets import target_of

_DTYPES = {"object": "DT_STRING", "float32": "DT_FLOAT", "float64": "DT_DOUBLE", "bool": "DT_BOOL"}


class ServedClassifier:
    """It has answered once, so its first request is not slow."""

    is_quick = True

    def __init__(self, backend: Backend) -> None:
        self._backend, self._target = backend, target_of(backend.metadata)
        self._inputs, self.labels = backend.metadata.inputs, backend.metadata.labels
        self.signatures = {"serving_default": dict.fromkeys(self._inputs, str)}
        texts = {name: [b"A short text."] for name in self._inputs}
        definition = {
            "inputs": _tensor_infos({name: np.array(own, object) for name, own in texts.items()}),
            "outputs": _tensor_infos(self.outputs("serving_default", texts)),
            "method_name": "tensorflow/serving/predict",
            "defaults": {},
        }
        self.signature_defs = {"serving_default": definition}

    def outputs(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        values, truncated, _ = self._backend.scores(*(inputs[name] for name in self._inputs))
        return dict(sorted({**self._target.served(values), "truncated": truncated}.items()))


def _tensor_infos(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """`TensorInfo` messages, in whose JSON a size is a string and -1 is the batch."""
    return {
        name: {
            "name": name,
            "dtype": _DTYPES[rows.dtype.name],
            "tensor_shape": {
                "dim": [{"size": str(size), "name": ""} for size in (-1, *rows.shape[1:])],
                "unknown_rank": False,
            },
        }
        for name, rows in arrays.items()
    }
