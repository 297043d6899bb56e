"""`export --quantize`: int8 weights, and what that changes."""

from typing import Any, NamedTuple

from tfgcnn.base.log import logger
from tfgcnn.engine.layers.quantized import stored_bytes
from tfgcnn.engine.layers.weights import variables_of
from tfgcnn.engine.task import Task
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.engine.training.progress import scalars
from tfgcnn.export.validation import NoValidationRows, own_validation
from tfgcnn.runs.folder import RunFolder

_KINDS = {"float32": False, "int8": True}
_HEADLINES = ("accuracy", "macro_f1", "rmse", "exact_match", "perplexity")


class Quantization(NamedTuple):
    """A task with int8 weights, and what they change. A writer adds `folder_bytes`."""

    task: Task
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
    judged, batches = model, data and model.batches_of(data, **settings)
    if data is None:
        try:
            judged, batches = own_validation(model, folder, settings)
        except NoValidationRows as reason:
            logger.warning(
                f"Cannot measure the change on the run's validation data: {reason}. "
                "--valid_data names other data."
            )
    valid = batches and {
        kind: {"count": (found := judged.measure_export(batches, on))["count"], **scalars(found)}
        for kind, on in _KINDS.items()
    }
    tasks = {kind: model.for_export(on) for kind, on in _KINDS.items()}
    sizes = {kind: stored_bytes(variables_of(task.model).values()) for kind, task in tasks.items()}
    report = {"weight_bytes": sizes, "valid": valid, "of_first_fit": judged is not model}
    return Quantization(tasks["int8"], report)
