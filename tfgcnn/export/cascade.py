"""`export --cascade`: finding the run's margin, and saying what it changes."""

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.export.validation import NoValidationRows, tuning_rows
from tfgcnn.runs.folder import RunFolder
from tfgcnn.tasks.classify.cascade import Cascade, can_cascade, fit_cascade
from tfgcnn.tasks.classify.trained import TrainedClassifier


def cascade_of(model: TrainedClassifier, folder: RunFolder, data: ScannedData | None) -> Cascade:
    """Fits one on scanned `data`, if that is given. Training has usually stored one."""
    if not can_cascade(model.task):
        raise UserError(
            f"{arg('cascade', True)} needs the linear model, and this run has "
            f"{arg('linear_path', False)}.",
            "Leave it out.",
        )
    if data is None and model.record.cascade:
        return Cascade(**model.record.cascade)
    try:
        model, _, batches = tuning_rows(model, folder, data)
    except NoValidationRows as reason:
        raise UserError(
            f"{arg('cascade', True)} chooses its margin on validation rows, and the run has none "
            f"to use: {reason}.",
            f"Give {arg('valid_data')} rows that it did not train on.",
        ) from None
    return fit_cascade(model.task, *model.path_scores(batches.examples.in_scope()))


def announce(cascade: Cascade) -> None:
    valid, rows = cascade.valid, counted(cascade.valid["count"], "validation row")
    before, after = (valid["accuracy"][name] for name in ("full", "cascade"))
    logger.info(
        f"The cascade sends {valid['share_sent']:.1%} of {rows} to the network. Accuracy: "
        f"{before:.4f} without it, {after:.4f} with it ({after - before:+.4f})."
    )
