"""`export --format=onnx`: what it refuses, and writing the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.layers.quantized import stored_bytes
from tfgcnn.engine.layers.weights import variables_of
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.export.metadata import onnx_bytes
from tfgcnn.export.onnx.check import check
from tfgcnn.export.onnx.classifier import classifier_graph
from tfgcnn.export.quantization import Quantization
from tfgcnn.tasks.classify.cascade import Cascade
from tfgcnn.tasks.classify.rare_words import stored_rare_words

_MOST_WEIGHT_BYTES = 1_500_000_000  # A protocol buffer holds 2 GB, keys and all.


def write_onnx(
    model: TrainedModel,
    path: Path,
    settings: Mapping[str, Any],
    quantization: Quantization | None,
) -> Path:
    """The file appears whole, and takes the place of any other: a server may be watching."""
    if stored_rare_words(model.lexicon, model.record) is None:
        start = model.record.config.model.init_from
        raise UserError(
            f"{arg('format')}=onnx needs the words that {arg('min_count')} or {arg('vocab_size')} "
            "kept out of the vocabulary, and this run did not store them.",
            f"Train it again, or add them with {arg('resume', True)}, which reads its data and "
            "trains no further."
            + (f" First do that for {start}, which it started from." if start else ""),
        )
    task: Any = quantization.task if quantization else model.for_export()
    if (size := stored_bytes(variables_of(task.model).values())) > _MOST_WEIGHT_BYTES:
        raise UserError(
            f"The weights take {size / 1e6:,.0f} MB, and {arg('format')}=onnx holds at most "
            f"{_MOST_WEIGHT_BYTES / 1e6:,.0f}.",
            f"Add {arg('quantize', True)}, or leave {arg('format')} out.",
        )
    settings = dict(settings)
    cascade: Cascade | None = settings.pop("cascade", None)
    graph = classifier_graph(task, cascade, small=quantization is not None)
    onnx.checker.check_model(content := onnx_bytes(graph, model, settings))
    check(content, task, cascade)
    with files.whole_file(path) as file:
        file.write(content)
    if quantization:
        quantization.report["folder_bytes"] = len(content)
    return path
