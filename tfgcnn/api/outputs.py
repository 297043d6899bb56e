"""What a run leaves once it is trained: the export and the report, unless it has them."""

import dataclasses
from collections.abc import Mapping

from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import logger
from tfgcnn.data.loading import Splits
from tfgcnn.engine.layers import weights
from tfgcnn.engine.task import Batches
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.engine.training.summaries import PROJECTED_WORDS, write_projector
from tfgcnn.export.saved_model import next_version
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.runs.report.findings import Findings
from tfgcnn.runs.report.page import write_report


def ensure_export(model: TrainedModel, folder: RunFolder) -> None:
    """A version, once written, never changes: other weights get the next."""
    done = model.record.exported
    checksum = weights.checksum(weights.snapshot(weights.variables_of(model.task.model)))
    missing = not (
        done and done["checksum"] == checksum and (folder.export / str(done["version"])).is_dir()
    )
    if missing:
        done = {"version": int(next_version(folder.export).name), "checksum": checksum}
    # The record goes first, so that a run killed in between does not export its weights twice.
    record = dataclasses.replace(model.record, exported=done)
    if record != read_record(folder):
        record.write(folder)
    if missing:
        vectors = model.word_vectors(PROJECTED_WORDS)
        write_projector(folder.tensorboard, model.lexicon.vocabulary.words, vectors)
        model.export(folder.export)


def findings_on(
    model: TrainedModel, split: str, splits: Splits, batches: Mapping[str, Batches]
) -> Findings | None:
    """A split that is not among the `splits` was cut from the training data."""
    data = splits.get(split, splits.get("train"))
    try:
        return model.findings(data, batches.get(split), model.record.config.report.report_texts)
    except (UserError, OSError) as error:  # The file may have changed during a long training.
        logger.warning(f"The report will show no rows: {str(error).partition('. ')[0]}.")
        return None


def report_on(folder: RunFolder, metrics: Metrics, findings: Findings | None) -> None:
    try:
        latest = Checkpoints(folder.checkpoints).latest()
    except UserError:  # A finished run needs only its best weights.
        latest = None
    curves = latest.state.get("curves", {}) if latest else {}
    write_report(folder, read_record(folder), metrics, curves, findings)
