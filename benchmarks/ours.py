"""tfgcnn as a contender. It is imported late, so that a peer's training does not pay for that."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.model import Model


def train(data: Path, output: Path, **flags: Any) -> None:
    """Writes the run, and its ONNX files."""
    import tfgcnn
    from tfgcnn.base import tf_setup

    tf_setup.own_process()
    run = tfgcnn.train(data / "train.csv", run_dir=output / "run", **flags)
    run.export(output / "whole.onnx", format="onnx")
    run.export(output / "cascade.onnx", format="onnx", cascade=True)
    run.export(output / "quantized.onnx", format="onnx", cascade=True, quantize=True)


def load_onnx(path: Path) -> Model:
    from tfgcnn import lite

    model = lite.load(path, threads=1)
    return Model(
        lambda texts: model.predict_proba(texts).argmax(axis=1), np.array(model.labels).take
    )


def load_saved_model(path: Path) -> Model:
    from tfgcnn.base import tf_setup

    tf_setup.load_tensorflow()
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    return Model(
        lambda texts: model.signatures["serving_default"](text=tf.constant(texts))["label"].numpy(),
        lambda labels: [label.decode() for label in labels],
    )
