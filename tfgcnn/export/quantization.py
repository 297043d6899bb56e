"""`export --quantize`: int8 weights, and what that changes."""

from typing import Any, NamedTuple

from tfgcnn.base import tf_setup
from tfgcnn.base.log import logger
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.engine.training.progress import scalars
from tfgcnn.export.validation import HeldOut, NoValidationRows, own_validation
from tfgcnn.inference.predictor import Predictor
from tfgcnn.runs.folder import RunFolder
from tfgcnn.tasks.classify.core_model import native_model
from tfgcnn.tasks.classify.evaluation import metrics_on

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
    model: TrainedModel, folder: RunFolder, data: Any, settings: dict[str, Any], in_core: bool
) -> Quantization:
    """Judges on scanned `data`, or if that is None, on the run's own validation data.

    `in_core` is for an export that the native core runs, whose products are int8 too.
    """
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
        valid = {kind: _measured(rows, on, settings, in_core) for kind, on in _KINDS.items()}
    sizes = {kind: model.weight_bytes(on) for kind, on in _KINDS.items()}
    of_first_fit = rows is not None and rows.model is not model
    return Quantization({"weight_bytes": sizes, "valid": valid, "of_first_fit": of_first_fit})


def _measured(rows: HeldOut, int8: bool, settings: dict[str, Any], in_core: bool) -> dict[str, Any]:
    if int8 and in_core and (backend := native_model(rows.model.frozen(quantized=True))):
        with tf_setup.hushed(logger):  # Making the batches has warned of cut texts.
            chosen = rows.data.rows_at(rows.batches.examples.rows.tolist())
            metrics = metrics_on(Predictor(backend), rows.data, chosen, **settings)
    else:
        metrics = rows.model.measure_export(rows.data, rows.batches, int8, **settings)
    return {"count": metrics["count"], **scalars(metrics)}
