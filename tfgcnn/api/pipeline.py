"""The stages of training, in their order. Each takes what it needs of those before.

`driver.py` calls them, and deals with resuming, workers and folds between the calls. TensorFlow is
imported only once the data has been read, so that a mistake in the data is found at once.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from tfgcnn.api import auto_start, drift, pretraining, teaching, thresholds
from tfgcnn.api.inherit import kept_labels
from tfgcnn.api.request import Plan
from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import logger
from tfgcnn.data.loading import Splits, describe, scan_splits, with_absolute_paths
from tfgcnn.data.splits.stratified import FEWEST_VALID_ROWS
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.runs.report.findings import Findings
from tfgcnn.runs.report.page import has_report, write_report
from tfgcnn.settings.catalog import class_of
from tfgcnn.settings.config import from_flat
from tfgcnn.teacher.hub import require_extra

if TYPE_CHECKING:
    from tfgcnn.engine.fit import Fit
    from tfgcnn.engine.trained import TrainedModel
    from tfgcnn.engine.training.devices import Devices
    from tfgcnn.review.audit import Audit
    from tfgcnn.tasks.classify.trained import TrainedClassifier


@dataclasses.dataclass(frozen=True)
class Read:
    folder: RunFolder
    plan: Plan
    splits: Splits

    def without_test_data(self) -> Read:
        config = self.plan.config
        config = dataclasses.replace(config, data=dataclasses.replace(config.data, test_data=None))
        splits: Any = {split: rows for split, rows in self.splits.items() if split != "test"}
        return Read(self.folder, self.plan._replace(config=config), splits)


def read(folder: RunFolder, plan: Plan) -> Read:
    """Checks every row of the data, and keeps none in memory."""
    earlier = plan.earlier
    if plan.config.has_teacher and not earlier:
        require_extra()
    target_is_a_guess = not earlier and "target" not in (plan.typed or ())
    remembered = earlier.columns if earlier else None
    kept = kept_labels(plan.config)
    splits = scan_splits(plan.config, plan.in_memory, remembered, target_is_a_guess, kept)
    return Read(folder, plan, splits)


def teach(data: Read, group: WorkerGroup) -> Read:
    """Has a teacher, if the run has one, label more texts, or embed an encoder's."""
    config = data.plan.config
    if not config.has_teacher:
        return data
    stage = pretraining.teach if config.choice.task == "encoder" else teaching.teach
    return Read(data.folder, *stage(data.folder, data.plan, cast(Any, data.splits), group))


def choose_start(data: Read) -> Read:
    """Settles --init_from=auto."""
    plan = auto_start.with_start(data.plan, cast(Any, data.splits["train"]))
    return dataclasses.replace(data, plan=plan)


class Prepared(NamedTuple):
    record: RunRecord
    fit: Fit


def prepare(data: Read, devices: Devices) -> Prepared:
    """Tokenizes and splits the data, and builds the model. Nothing is written to the run yet."""
    from tfgcnn.engine.fit import Fit

    plan, config = data.plan, data.plan.config
    setup = class_of(config.task).set_up(data.splits, config, devices, plan.fold)
    logger.info(f"Model: {config.model.model}, {setup.parameters:,} parameters. {devices}")
    record = RunRecord(
        config=from_flat(with_absolute_paths({**config.flat(), **setup.settled})),
        labels=setup.labels,
        data=describe(data.splits),
        columns=data.splits["train"].detected.to_remember,
        devices=devices.for_record(),
        fold=plan.fold,
        encoder=setup.encoder,
        network_graph=setup.network_graph,
        start=setup.start,
        output_limit=setup.output_limit,
        typed=plan.typed,
    )
    return Prepared(record, Fit(data.folder, setup, config.training, devices))


class Fits(NamedTuple):
    """The `second`, if there is one, has trained on the validation rows too."""

    record: RunRecord
    first: Fit
    second: Fit | None


def fit(plan: Plan, prepared: Prepared) -> Fits:
    prepared.fit.run(from_flat({**plan.config.flat(), **prepared.fit.setup.settled}))
    second = None if plan.first_fit_only else prepared.fit.refit(prepared.record.config)
    return Fits(prepared.record, prepared.fit, second)


class Calibrated(NamedTuple):
    """`model` is the one to use. `first_model` has not trained on the validation rows."""

    first_model: TrainedModel
    model: TrainedModel
    threshold_metrics: Metrics


def calibrate(data: Read, fits: Fits) -> Calibrated:
    """Fits what is left to fit on the validation data. After this, the run can be loaded."""
    folder, record = data.folder, dataclasses.replace(fits.record, refitted=False)
    last = fits.first.uses_last_weights(record.config.training)
    model = first_model = class_of(record.config.task)(folder, record, fits.first.devices, last)
    if valid := _rows_to_tune_on(data, fits.first, first_model):
        first_model.calibrate(valid)
    # Only a classifier's flags can ask for thresholds.
    chosen = thresholds.after_training(cast("TrainedClassifier", first_model), valid)
    is_classifier = record.config.choice.task == "classify"
    if valid and is_classifier and not (record.drift or data.plan.first_fit_only):
        _note_figures_for_drift(data, fits.first, first_model, valid.examples.rows)
    if fits.second:
        model = first_model.like(folder, dataclasses.replace(first_model.record, refitted=True))
    if model.record != fits.record:
        model.record.write(folder)
    return Calibrated(first_model, model, chosen)


def _note_figures_for_drift(data: Read, fit: Fit, model: TrainedModel, rows: np.ndarray) -> None:
    source: Any = data.splits.get("valid", data.splits["train"])
    trained = max(len(model.trained_texts), 1)
    try:
        found = drift.figures_to_store(
            model.predictor, fit.setup.first_words, trained, source, rows
        )
    except (UserError, OSError) as error:  # The file may have changed during a long training.
        reason = error.reason if isinstance(error, UserError) else error
        logger.warning(f"The run will have no figures for drift: {reason}.")
        return
    model.record = dataclasses.replace(model.record, drift=found)


def _rows_to_tune_on(data: Read, fit: Fit, model: TrainedModel) -> Any:
    """The validation batches. A classifier's --valid_data may hold training texts, which go."""
    from tfgcnn.export.validation import untrained_rows

    valid: Any = fit.setup.batches.get("valid")
    splits: Any = data.splits
    if not (valid and "valid" in splits and data.plan.config.choice.task == "classify"):
        return valid
    untrained = untrained_rows(model, splits["valid"], splits["train"])
    rows = np.intersect1d(untrained, valid.examples.rows)
    if len(rows) == len(valid.examples.rows):
        return valid
    return valid.only(rows) if len(rows) >= FEWEST_VALID_ROWS else None


def export(folder: RunFolder, calibrated: Calibrated) -> None:
    """Writes the SavedModel, unless the run has one of these weights, or missed its precision."""
    from tfgcnn.export.current import ensure_export

    model = calibrated.model
    if not thresholds.misses_precision(model.record.config, calibrated.threshold_metrics):
        ensure_export(model, folder)
    model.hand_on(folder)


def report(
    data: Read, fits: Fits, calibrated: Calibrated, more_metrics: Metrics, audit: Audit | None
) -> None:
    """Writes report.html and metrics.json, unless the run has them. That finishes it."""
    folder, finished = data.folder, data.folder.finished
    metrics = folder.read_metrics() if finished else _metrics(data, fits, calibrated, more_metrics)
    if not (finished and has_report(folder)):
        findings = _findings(data, fits, calibrated)
        write_report(folder, read_record(folder), metrics, findings, audit)
    if not finished:
        folder.finish(metrics)


def _metrics(data: Read, fits: Fits, calibrated: Calibrated, more: Metrics) -> Metrics:
    setup, (first_model, model, _) = (fits.second or fits.first).setup, calibrated
    effort = fits.first.effort(first_model.step)
    if fits.second:
        effort["refit_steps"] = fits.second.trainer.state.step
        effort["seconds"] += fits.second.trainer.state.seconds
    valid, test = fits.first.setup.batches.get("valid"), setup.batches.get("test")
    if "teacher" in more:
        both = teaching.side_by_side(data.folder, data.splits, model)
        more = {**more, "teacher": {**both, **more["teacher"]}}
    return {
        "train": {**effort, "parameters": setup.parameters},
        "valid": valid and first_model.measure(valid),
        "test": test and model.measure(test),
        **calibrated.threshold_metrics,
        **more,
        **setup.facts,
    }


def _findings(data: Read, fits: Fits, calibrated: Calibrated) -> Findings | None:
    """On the test data, or else on the validation data."""
    split, model, source = "valid", calibrated.first_model, fits.first
    if "test" in source.setup.batches:
        split, model, source = "test", calibrated.model, fits.second or source
    # A split that was not read by itself was cut from the training data.
    rows, batches = data.splits.get(split, data.splits["train"]), source.setup.batches.get(split)
    try:
        return model.findings(rows, batches, model.record.config.report.report_texts)
    except (UserError, OSError) as error:  # The file may have changed during a long training.
        reason = error.reason if isinstance(error, UserError) else error
        logger.warning(f"The report will show no rows: {reason}.")
        return None
