"""An .onnx file as the server calls it: with the inputs and outputs of the run's SavedModel."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfgcnn.inference.onnx_model import OnnxModel
from tfgcnn.inference.results import abstains, likeliest_answers, likeliest_first

_DTYPES = {"object": "DT_STRING", "float32": "DT_FLOAT", "float64": "DT_DOUBLE", "bool": "DT_BOOL"}


class OnnxExport:
    """It has answered once, so its first request is not slow."""

    is_quick = True

    def __init__(self, path: Path) -> None:
        self._model = OnnxModel(path)
        self._metadata = metadata = self._model.metadata
        self._inputs = ("text", "text_pair") if metadata.pairs else ("text",)
        self.labels = [] if metadata.target == "number" else metadata.labels
        self._classes = np.array(self.labels, object)
        self._thresholds = np.array(metadata.thresholds or [], np.float32)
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
        outputs = self._model.outputs(*(inputs[name] for name in self._inputs))
        if (probabilities := outputs.get("probabilities")) is not None:
            outputs["classes"] = np.broadcast_to(self._classes, probabilities.shape)
            if self._metadata.target == "multi_label":
                outputs["labels"] = self._given_labels(probabilities)
                outputs["thresholds"] = np.broadcast_to(self._thresholds, probabilities.shape)
            else:
                outputs["label"] = self._label(probabilities)
        return dict(sorted(outputs.items()))

    def _label(self, probabilities: np.ndarray) -> np.ndarray:
        """Empty for a text whose likeliest label is below a threshold."""
        label = self._classes[probabilities.argmax(axis=1)]
        if any(thresholds := self._metadata.abstention):
            label[thresholds.abstain(*likeliest_answers(probabilities))] = ""
        return label

    def _given_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Those that reach their thresholds, the likeliest first, and then empty strings."""
        chances = np.where(abstains(probabilities, self._thresholds), -1, probabilities)
        order = likeliest_first(chances, None)
        return np.where(np.take_along_axis(chances, order, axis=1) < 0, "", self._classes[order])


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
