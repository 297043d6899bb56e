"""`export --quantize`: int8 weights, and what that changes."""

from typing import Any, NamedTuple

from tfgcnn.base.log import logger
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.engine.training.progress import scalars
from tfgcnn.export.validation import HeldOut, NoValidationRows, own_validation
from tfgcnn.runs.folder import RunFolder

_KINDS = {"float32": False, "int8": True}
_HEADLINES = ("accuracy", "macro_f1", "rmse", "exact_match", "perplexity")


class Quantization(NamedTuple):
    """What int8 weights change. A writer adds `folder_bytes`."""

    report: dict[str, Any]

    def announce(self) -> None:
        sizes, valid = self.report["weight_bytes"], self.report["valid"]
        logger.info(
            f"Weights: {sizes['float32'] / 1e6:,.2f} MB in float32, {sizes['int8'] / 1e6:,.2f} MB "
            f"in int8. The whole export: {self.report['folder_bytes'] / 1e6:,.2f} MB."
        )
        if valid:
            name = next(name for name in _HEADLINES if name in valid["int8"])
            before, after = (valid[kind][name] for kind in _KINDS)
            whose = " of the first fit" if self.report["of_first_fit"] else ""
            logger.info(
                f"Validation {name.replace('_', ' ')}{whose}: {before:.4f} in float32, "
                f"{after:.4f} in int8 ({after - before:+.4f})."
            )


def quantized(
    model: TrainedModel, folder: RunFolder, data: Any, settings: dict[str, Any]
) -> Quantization:
    """Judges on scanned `data`, or if that is None, on the run's own validation data."""
    rows = HeldOut(model, data, model.batches_of(data, **settings)) if data else None
    if rows is None:
        try:
            rows = own_validation(model, folder, settings)
        except NoValidationRows as reason:
            logger.warning(
                f"Cannot measure the change on the run's validation data: {reason}. "
                "--valid_data names other data."
            )
    valid = None
    if rows:
        valid = {kind: _measured(rows, on, settings) for kind, on in _KINDS.items()}
    sizes = {kind: model.weight_bytes(on) for kind, on in _KINDS.items()}
    of_first_fit = rows is not None and rows.model is not model
    return Quantization({"weight_bytes": sizes, "valid": valid, "of_first_fit": of_first_fit})


def _measured(rows: HeldOut, int8: bool, settings: dict[str, Any]) -> dict[str, Any]:
    metrics = rows.model.measure_export(rows.data, rows.batches, int8, **settings)
    return {"count": metrics["count"], **scalars(metrics)}
