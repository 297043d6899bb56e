"""A SavedModel as the server calls it."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format  # type: ignore[import-untyped]
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from tfgcnn.base import files
from tfgcnn.base.errors import arg
from tfgcnn.engine.paths import plain_path
from tfgcnn.export.warmup import check_warmup
from tfgcnn.runs.folder import EXTRA_ASSETS

_KINDS = {tf.string: str, tf.int32: int, tf.float32: float}


class LoadedExport:
    """It has answered once, so its first request is not slow."""

    is_quick = False

    def __init__(self, version: Path) -> None:
        try:
            with plain_path(version) as plain, _gradients_dropped():
                self._loaded = tf.saved_model.load(plain)
                _free_tables_with(self._loaded)
                check_warmup(Path(plain, EXTRA_ASSETS))
            names = self._loaded.signatures["serving_default"].structured_input_signature[1]
            self.signature_defs = _signature_defs(version)
        except (MemoryError, tf.errors.ResourceExhaustedError):
            raise
        except Exception as error:  # Damage shows as errors of many kinds.
            reason = (str(error).splitlines() or ["it is damaged"])[0].rstrip(".")
            fix = (
                "Write a new version with export, or mend the run's own with "
                f"{arg('resume', True)}."
            )
            raise files.DamagedFile(version, reason, fix) from None
        self.signatures: dict[str, dict[str, type]] = {
            name: {
                key: _KINDS[spec.dtype]
                for key, spec in signature.structured_input_signature[1].items()
            }
            for name, signature in self._loaded.signatures.items()
        }
        warm_up = self._tensors("serving_default", {name: [b"A short text."] for name in names})
        self._classes = warm_up["classes"].numpy()[0] if "classes" in warm_up else np.array([])
        self.labels: list[str] = [name.decode(errors="replace") for name in self._classes]

    def __call__(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, list[Any]]:
        return {name: rows.tolist() for name, rows in self.outputs(signature, inputs).items()}

    def outputs(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        # Every row of `classes` is the same, and converting it would make an object of each name.
        return {
            name: np.broadcast_to(self._classes, rows.shape) if name == "classes" else rows.numpy()
            for name, rows in sorted(self._tensors(signature, inputs).items())
        }

    def _tensors(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        tensors = {name: tf.convert_to_tensor(value) for name, value in inputs.items()}
        return self._loaded.signatures[signature](**tensors)


@contextlib.contextmanager
def _gradients_dropped() -> Iterator[None]:
    """Loading registers the model's custom gradients for good, and they hold all of its graphs.

    Nothing trains an export, and a server would keep tens of MB for every version it has served.
    """
    registry = ops.gradient_registry._registry
    before = set(registry)
    try:
        yield
    finally:
        for name in set(registry) - before:
            if registry[name]["type"].__module__.endswith("function_deserialization"):
                del registry[name]


def _free_tables_with(loaded: Any) -> None:
    """TensorFlow itself keeps a loaded hash table until the process ends."""

    def destroy(handles: list[tf.Tensor]) -> None:
        with context.eager_mode():  # The collector may call this while a function is traced.
            for handle in handles:
                tf.raw_ops.DestroyResourceOp(resource=handle)

    captured = (one for function in loaded.signatures.values() for one in function.captured_inputs)
    handles = [tensor for tensor in captured if tensor.dtype == tf.resource]
    weakref.finalize(loaded, destroy, handles).atexit = False


def _signature_defs(version: Path) -> dict[str, Any]:
    """As TensorFlow Serving prints them. The loaded functions have lost their tensors' names."""
    saved = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
    return {
        name: json_format.MessageToDict(
            definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        for name, definition in sorted(saved.meta_graphs[0].signature_def.items())
    }
