"""The table of export formats."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.export.quantization import Quantization
from tfgcnn.export.saved_model import write_saved_model

# Takes the model, --output, the settings to build in, and any int8 weights. Returns what it wrote.
Writer = Callable[[TrainedModel, Path, Mapping[str, Any], Quantization | None], Path]

WRITERS: dict[str, Writer] = {
    "saved_model": write_saved_model,
}


def writer_of(format: str) -> Writer:
    if format not in WRITERS:
        raise UserError(f"--format={format} is not valid. Give one of {', '.join(WRITERS)}.")
    return WRITERS[format]
