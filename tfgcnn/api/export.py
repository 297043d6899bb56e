"""The `export` command: checks, then the format's writer."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfgcnn.base.errors import UserError
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import FLAGS

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel


def export(
    model: "TrainedModel",
    folder: RunFolder,
    output: Path | None,
    settings: dict[str, Any],
    *,
    format: str,
    quantize: bool,
    cascade: bool,
    valid: Any,
) -> tuple[Path, dict[str, Any]]:
    """Returns what it wrote, and the fields that --json prints beside that path.

    `valid` is the scanned --valid_data, or None for the run's own.
    """
    from tfgcnn.export.quantization import quantized
    from tfgcnn.export.writers import writer_of

    write = writer_of(FLAGS["format"].parse("format", format))
    if cascade:
        raise UserError("--cascade applies only to --format=onnx. Add that.")
    parent = output or folder.export
    if not quantize:
        return write(model, parent, settings, None), {}
    quantization = quantized(model, folder.in_use, valid, settings)
    written = write(model, parent, settings, quantization)
    quantization.announce()
    return written, {"quantization": quantization.report}
