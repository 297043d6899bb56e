"""`export --format=onnx`: what it refuses, and writing the file."""

import dataclasses
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import onnx

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.version import VERSION
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.export.onnx.check import check
from tfgcnn.export.onnx.classifier import classifier_graph
from tfgcnn.export.onnx.core_arrays import add_core_model, add_word_hashes
from tfgcnn.export.quantization import Quantization
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.keys import hashes_of
from tfgcnn.inference.metadata import FORMAT_VERSION
from tfgcnn.inference.onnx_file import METADATA_KEY, PRODUCER, ROLES_KEY, checksum_entry
from tfgcnn.tasks.classify.cascade import Cascade
from tfgcnn.tasks.classify.core_model import core_model
from tfgcnn.tasks.classify.rare_words import stored_rare_words
from tfgcnn.tasks.classify.trained import TrainedClassifier

_MOST_WEIGHT_BYTES = 1_500_000_000  # A protocol buffer holds 2 GB, keys and all.


def write_onnx(
    model: TrainedModel,
    path: Path,
    settings: Mapping[str, Any],
    quantization: Quantization | None,
) -> Path:
    """The file appears whole, and takes the place of any other: a server may be watching."""
    model = cast(TrainedClassifier, model)  # `format_of` has refused the other tasks.
    if stored_rare_words(model.lexicon, model.record) is None:
        start = model.record.config.model.earlier_run
        raise UserError(
            f"{arg('format')}=onnx needs the words that {arg('min_count')} or {arg('vocab_size')} "
            "kept out of the vocabulary, and this run did not store them.",
            f"Train it again, or add them with {arg('resume', True)}, which reads its data and "
            "trains no further."
            + (f" First do that for {start}, which it started from." if start else ""),
        )
    settings = dict(settings)
    cascade: Cascade | None = settings.pop("cascade", None)
    frozen = model.frozen(quantization is not None, **settings)
    if (size := frozen.weight_bytes) > _MOST_WEIGHT_BYTES:
        raise UserError(
            f"The weights take {size / 1e6:,.0f} MB, and {arg('format')}=onnx holds at most "
            f"{_MOST_WEIGHT_BYTES / 1e6:,.0f}.",
            f"Add {arg('quantize', True)}, or leave {arg('format')} out.",
        )
    content = file_content(frozen, cascade)
    onnx.checker.check_model(content)
    check(content, frozen, cascade)
    with files.whole_file(path) as file:
        file.write(content)
    if quantization:
        quantization.report["folder_bytes"] = len(content)
    return path


def file_content(frozen: FrozenClassifier, cascade: Cascade | None = None) -> bytes:
    """Returns the whole file, which ends with its checksum."""
    proto = classifier_graph(frozen, cascade)
    proto.producer_name, proto.producer_version = PRODUCER, VERSION
    roles = frozen.unicode.role_table(frozen.metadata.tokens)
    metadata = dataclasses.replace(frozen.metadata, format_version=FORMAT_VERSION)
    proto.metadata_props.add(key=METADATA_KEY, value=metadata.to_json())
    proto.metadata_props.add(key=ROLES_KEY, value=roles.to_json())
    if model := core_model(frozen, cascade._asdict() if cascade else None):
        add_core_model(proto, model)
    if metadata.drift:
        add_word_hashes(proto, hashes_of(frozen.words))
    content = proto.SerializeToString()
    return content + checksum_entry(zlib.crc32(content))
