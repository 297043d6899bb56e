"""The `export` command: checks, then the format's writer."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tfgcnn.api import thresholds
from tfgcnn.api.arguments import data_settings
from tfgcnn.api.held_out import read_for
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import precision_sentence
from tfgcnn.base.log import logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.data.sources import exact_labels_in
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import FLAGS, refuse_misfits

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel
    from tfgcnn.tasks.classify.cascade import Cascade
    from tfgcnn.tasks.classify.trained import TrainedClassifier

_CHOSEN = "thresholds", "reject_label"


def validation_data(
    model: OpenedModel, data: Any, settings: dict[str, Any], is_measured: bool
) -> Any:
    """Scans --valid_data, if it is given. `is_measured` is true for --quantize and --cascade."""
    record, reject_label = model.record, settings.get("reject_label")
    if data is None:
        if reject_label and reject_label != record.config.target.reject_label:
            raise UserError(
                f"{arg('reject_label')} needs rows that have it.",
                f"Give them as {arg('valid_data')}.",
            )
        return None
    if not (is_measured or settings.keys() & {"target_precision", "reject_label"}):
        raise UserError(
            f"{arg('valid_data')} applies to export only with {arg('quantize', True)}, "
            f"{arg('cascade', True)}, {arg('target_precision')} or {arg('reject_label')}.",
            "Add one.",
        )
    # export has no --exact_labels, so doubtful spellings are read as the run's labels were.
    exact = exact_labels_in(record.columns) or False
    options = dataclasses.replace(data_settings(record), exact_labels=exact)
    return read_for(model, data, "valid", options, reject_label)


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
        raise UserError(
            f"{arg('cascade', True)} applies only to {arg('format')}=onnx.", "Add that."
        )
    refuse_misfits(
        [name for name, on in (("cascade", cascade), ("quantize", quantize)) if on], config
    )
    if not settings.keys() & {"threshold", "target_precision"}:
        thresholds.require_precision(config, folder.in_use)
    output = output or folder.path / kind.output
    _check_output(output, Path(kind.output).suffix, format)
    fitted, built_in, report = None, dict(settings), dict[str, Any]()
    if model.record.labels:
        classifier = cast("TrainedClassifier", model)
        fitted = cascade_of(classifier, folder.in_use, valid) if cascade else None
        built_in, report = _with_thresholds(classifier, folder.in_use, valid, settings, fitted)
    measured = {name: x for name, x in built_in.items() if name not in _CHOSEN}
    quantization = (
        quantized(model, folder.in_use, valid, measured, kind.in_core) if quantize else None
    )
    built_in |= {"cascade": fitted} if fitted else {}
    written = kind.write(model, output, built_in, quantization)
    if quantization:
        quantization.announce()
        report["quantization"] = quantization.report
    if fitted:
        announce(fitted)
        report["cascade"] = {"margin": fitted.margin, **fitted.valid}
    return written, report


def _with_thresholds(
    model: "TrainedClassifier",
    folder: RunFolder,
    data: ScannedData | None,
    settings: dict[str, Any],
    cascade: "Cascade | None",
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the settings to build in, and fields for --json."""
    from tfgcnn.export.validation import NoValidationRows, tuning_rows

    target, per_label = thresholds.taken_from(settings := dict(settings))
    reject_label, asked = settings.get("reject_label"), model.record.config.target
    own = model.task.target.under(settings.get("threshold")).thresholds
    because = ""
    if cascade and model.record.abstention:
        because = (
            f"{arg('cascade', True)} changes the probabilities, so the run's thresholds are "
            "chosen again. "
        )
        reject_label = reject_label or (asked.reject_label if own.scope else None)
        if not (target or "threshold" in settings) and (own.overall or own.by_label):
            target, per_label = asked.target_precision, asked.per_label
    if not (target or reject_label):
        return settings, {}
    or_else = f" Or leave {arg('cascade', True)} out." if cascade else ""
    try:
        judge, _, valid = tuning_rows(model, folder, data)
    except NoValidationRows as reason:
        raise UserError(
            f"{because}Thresholds are chosen on validation rows, and the run has none to use: "
            f"{reason}.",
            f"Give {arg('valid_data')} rows that it did not train on.{or_else}",
        ) from None
    choice = thresholds.chosen(judge, valid, own, target, per_label, reject_label, cascade)
    if target and choice.figures["coverage"] is None:
        raise UserError(f"{because}{choice.note}{or_else}")
    if choice.note:
        logger.warning(choice.note)
    if target:
        logger.info(precision_sentence(choice.figures))
    report = {"target_precision": choice.figures} if target else {}
    return {**settings, "thresholds": choice.thresholds}, report


def _check_output(output: Path, suffix: str, format: str) -> None:
    """A file takes the place of what is there, so its name must say what it is."""
    if suffix and (output.suffix.lower() != suffix or output.is_dir()):
        raise UserError(
            f"{arg('format')}={format} writes one file, and {output} is not the name of one.",
            f"Give {arg('output')} a name that ends in {suffix}.",
        )
    if not suffix and output.suffix.lower() == ".onnx" and not output.is_dir():
        raise UserError(f"{output} would be a SavedModel's folder.", f"Add {arg('format')}=onnx.")
