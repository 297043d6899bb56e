"""The stages of training, in their order. Each takes the result of the one before.

`driver.py` calls them, and deals with resuming, workers and folds between the calls. TensorFlow is
imported only once the data has been read, so that a mistake in the data is found at once.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgcnn.api import teaching, thresholds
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
    """Has a teacher, if the run has one, label more texts."""
    if not data.plan.config.has_teacher:
        return data
    return Read(data.folder, *teaching.teach(data.folder, data.plan, data.splits, group))


@dataclasses.dataclass(frozen=True)
class Prepared(Read):
    record: RunRecord
    first_fit: Fit


def prepare(data: Read, devices: Devices) -> Prepared:
    """Tokenizes and splits the data, and builds the model. Nothing is written to the run yet."""
    from tfgcnn.engine.fit import Fit

    plan, config = data.plan, data.plan.config
    setup = class_of(config.task).set_up(data.splits, config, devices, plan.fold)
    logger.info(f"Model: {config.model.model}, {setup.parameters:,} parameters. {devices}")
    record = RunRecord(
        config=from_flat(with_absolute_paths(config.flat())),
        labels=setup.labels,
        data=describe(data.splits),
        columns=data.splits["train"].detected.to_remember,
        devices=devices.for_record(),
        fold=plan.fold,
        encoder=setup.encoder,
        start=setup.start,
        output_limit=setup.output_limit,
        typed=plan.typed,
    )
    first_fit = Fit(data.folder, setup, config.training, devices)
    return Prepared(**vars(data), record=record, first_fit=first_fit)


@dataclasses.dataclass(frozen=True)
class Fitted(Prepared):
    second_fit: Fit | None


def fit(prepared: Prepared) -> Fitted:
    """Trains. A classifier may then train on its validation rows too."""
    first, plan = prepared.first_fit, prepared.plan
    first.run(plan.config)
    second = None if plan.first_fit_only else first.refit(prepared.record.config)
    return Fitted(**vars(prepared), second_fit=second)


@dataclasses.dataclass(frozen=True)
class Calibrated(Fitted):
    """`model` is the one to use. `first_model` has not trained on the validation rows."""

    first_model: TrainedModel
    model: TrainedModel
    threshold_metrics: Metrics


def calibrate(fitted: Fitted) -> Calibrated:
    """Fits what is left to fit on the validation data. After this, the run can be loaded."""
    folder, first_fit = fitted.folder, fitted.first_fit
    record = dataclasses.replace(fitted.record, refitted=False)
    last = first_fit.uses_last_weights(record.config.training)
    model = first_model = class_of(record.config.task)(folder, record, first_fit.devices, last)
    if valid := _rows_to_tune_on(fitted, first_model):
        first_model.calibrate(valid)
    chosen = thresholds.after_training(first_model, valid)
    if fitted.second_fit:
        model = first_model.like(folder, dataclasses.replace(first_model.record, refitted=True))
    if model.record != fitted.record:
        model.record.write(folder)
    return Calibrated(
        **vars(fitted), first_model=first_model, model=model, threshold_metrics=chosen
    )


def _rows_to_tune_on(fitted: Fitted, model: TrainedModel) -> Any:
    """The validation batches. A classifier's --valid_data may hold training texts, which go."""
    from tfgcnn.export.validation import untrained_rows

    valid: Any = fitted.first_fit.setup.batches.get("valid")
    splits: Any = fitted.splits
    if not (valid and "valid" in splits and fitted.plan.config.choice.task == "classify"):
        return valid
    rows = np.intersect1d(
        untrained_rows(model, splits["valid"], splits["train"]), valid.examples.rows
    )
    if len(rows) == len(valid.examples.rows):
        return valid
    return valid.only(rows) if len(rows) >= FEWEST_VALID_ROWS else None


@dataclasses.dataclass(frozen=True)
class Exported(Calibrated):
    pass


def export(calibrated: Calibrated) -> Exported:
    """Writes the SavedModel, unless the run has one of these weights, or missed its precision."""
    from tfgcnn.export.current import ensure_export

    if not thresholds.misses_precision(calibrated.record.config, calibrated.threshold_metrics):
        ensure_export(calibrated.model, calibrated.folder)
    return Exported(**vars(calibrated))


@dataclasses.dataclass(frozen=True)
class Reported(Exported):
    pass


def report(exported: Exported, more_metrics: Metrics, audit: Audit | None) -> Reported:
    """Writes report.html and metrics.json, unless the run has them. That finishes it."""
    folder, finished = exported.folder, exported.folder.finished
    metrics = folder.read_metrics() if finished else _metrics(exported, more_metrics)
    if not (finished and has_report(folder)):
        write_report(folder, read_record(folder), metrics, _findings(exported), audit)
    if not finished:
        folder.finish(metrics)
    return Reported(**vars(exported))


def _metrics(run: Calibrated, more: Metrics) -> Metrics:
    setup = (run.second_fit or run.first_fit).setup
    effort = run.first_fit.effort(run.first_model.step)
    if run.second_fit:
        effort["refit_steps"] = run.second_fit.trainer.state.step
        effort["seconds"] += run.second_fit.trainer.state.seconds
    valid, test = run.first_fit.setup.batches.get("valid"), setup.batches.get("test")
    if run.plan.config.has_teacher:
        more = {**more, "teacher": teaching.side_by_side(run.folder, run.splits, run.model)}
    return {
        "train": {**effort, "parameters": setup.parameters},
        "valid": valid and run.first_model.measure(valid),
        "test": test and run.model.measure(test),
        **run.threshold_metrics,
        **more,
        **setup.facts,
    }


def _findings(run: Calibrated) -> Findings | None:
    """On the test data, or else on the validation data."""
    split, model, source = "valid", run.first_model, run.first_fit
    if "test" in source.setup.batches:
        split, model, source = "test", run.model, run.second_fit or source
    # A split that was not read by itself was cut from the training data.
    data, batches = run.splits.get(split, run.splits["train"]), source.setup.batches.get(split)
    try:
        return model.findings(data, batches, model.record.config.report.report_texts)
    except (UserError, OSError) as error:  # The file may have changed during a long training.
        logger.warning(f"The report will show no rows: {str(error).partition('. ')[0]}.")
        return None
