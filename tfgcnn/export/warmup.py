"""Requests that TensorFlow Serving runs before it takes traffic, so the first is not slow.

They are `PredictionLog` messages. The package that defines those pins TensorFlow's version, so the
few fields that are needed are written here by their numbers.
"""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

_FILE = "tf_serving_warmup_requests"
# None of the user's texts. The second takes the path for characters outside ASCII.
_BATCHES = (["A short text."], ["Ünïcode, and 文字.", "", "a longer text, " * 20])


def write_warmup(folder: Path, inputs: Sequence[str]) -> None:
    with tf.io.TFRecordWriter(str(folder / _FILE)) as records:
        for texts in _BATCHES:
            tensor = tf.make_tensor_proto(texts).SerializeToString()
            request = _field(1, _field(3, b"serving_default"))  # model_spec.signature_name
            for name in inputs:
                request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
            records.write(_field(6, _field(1, request)))  # predict_log.request


def check_warmup(folder: Path) -> None:
    """Raises TensorFlow's error for a damaged file, which would stop TensorFlow Serving too."""
    if (folder / _FILE).exists():
        list(tf.data.TFRecordDataset(str(folder / _FILE)))


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field of a protocol buffer."""
    length, size = bytearray(), len(content)
    while size > 0x7F:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content
