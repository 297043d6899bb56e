"""The `export` command: checks, then the format's writer."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfgcnn.base.errors import UserError
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import FLAGS, refuse_misfits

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
    from tfgcnn.export.cascade import announce, cascade_of
    from tfgcnn.export.quantization import quantized
    from tfgcnn.export.writers import format_of

    config = model.record.config
    kind = format_of(FLAGS["format"].parse("format", format), config.choice.task)
    if cascade and not kind.cascades:
        raise UserError("--cascade applies only to --format=onnx. Add that.")
    refuse_misfits({"cascade": True} if cascade else {}, config)
    output = output or folder.path / kind.output
    _check_output(output, Path(kind.output).suffix, format)
    fitted = cascade_of(model, folder.in_use, valid) if cascade else None
    quantization = quantized(model, folder.in_use, valid, settings) if quantize else None
    built_in = {**settings, "cascade": fitted} if fitted else settings
    written, report = kind.write(model, output, built_in, quantization), {}
    if quantization:
        quantization.announce()
        report["quantization"] = quantization.report
    if fitted:
        announce(fitted)
        report["cascade"] = {"margin": fitted.margin, **fitted.valid}
    return written, report


def _check_output(output: Path, suffix: str, format: str) -> None:
    """A file takes the place of what is there, so its name must say what it is."""
    if suffix and (output.suffix.lower() != suffix or output.is_dir()):
        raise UserError(
            f"--format={format} writes one file, and {output} is not the name of one. "
            f"Give --output a name that ends in {suffix}."
        )
    if not suffix and output.suffix.lower() == ".onnx" and not output.is_dir():
        raise UserError(f"{output} would be a SavedModel's folder. Add --format=onnx.")
