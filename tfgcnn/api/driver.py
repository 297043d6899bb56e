"""Taking a run through the pipeline's stages, with resuming, workers, folds and tuning."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfgcnn.api import pipeline, resume, thresholds
from tfgcnn.api.folds import cross_validate
from tfgcnn.api.opening import open_model
from tfgcnn.api.pipeline import Calibrated, Fits, Prepared, Read
from tfgcnn.api.request import Plan, Request
from tfgcnn.api.tuning import import_optuna, tune
from tfgcnn.api.untaught import without_teacher
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import logger
from tfgcnn.data.formats import tfds
from tfgcnn.data.loading import PATH_FLAGS, describe
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.text.unicode_tables import tables_among, warn_of_other_tables
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.runs.report.page import has_report, write_report
from tfgcnn.settings.catalog import class_of

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel


@contextlib.contextmanager
def reading(request: Request) -> Iterator[Read]:
    """Claims a folder and gets the data ready, for a caller that runs the later stages itself."""
    with request.new_or_named_folder() as folder, request.claim(folder):
        yield pipeline.choose_start(pipeline.teach(_read(folder, request.plan(), ALONE), ALONE))


@contextlib.contextmanager
def preparing(data: Read, group: WorkerGroup = ALONE) -> Iterator[Prepared]:
    """Starts the run. The later stages belong inside, where they are on its devices."""
    tf_setup.load_tensorflow()
    from tfgcnn.engine.training.devices import choose_devices, memory_explained

    devices = choose_devices(data.plan.config.devices, group)
    with memory_explained(), devices.scope():
        yield _start(data, pipeline.prepare(data, devices), group)


def fit_and_calibrate(data: Read) -> tuple[Fits, Calibrated]:
    """Trains with no export and no report."""
    with preparing(data) as prepared:
        fits = pipeline.fit(data.plan, prepared)
        return fits, pipeline.calibrate(data, fits)


def finish(folder: RunFolder, plan: Plan, group: WorkerGroup) -> TrainedModel:
    """Does all that is left to do in a claimed folder. Every worker gets the model."""
    tf_setup.share_cores(plan.config.parallel_branches(training=True))
    if plan.earlier and group.is_chief:
        resume.remove_what_must_be_rewritten(folder, plan.earlier, plan.config)
    if plan.earlier and resume.needs_no_data(folder, plan.earlier, plan.config, plan.in_memory):
        return _complete_without_data(folder, plan, group)
    if tunes := plan.config.training.tune_seconds and not plan.earlier:
        if group is not ALONE:
            raise UserError(
                f"{arg('tune_seconds')} does not run on a cluster.", "Tune on one machine first."
            )
        import_optuna()
    data = pipeline.choose_start(pipeline.teach(_read(folder, plan, group), group))
    if tunes:
        data = tune(data, fit_and_calibrate)
    fits, model = _train(data, group)
    thresholds.require_precision(plan.config, folder)
    return model or class_of(plan.config.task)(folder, read_record(folder), fits.first.devices)


def _read(folder: RunFolder, plan: Plan, group: WorkerGroup) -> Read:
    config, earlier = plan.config, plan.earlier
    if group is ALONE and any(map(tfds.is_tfds, map(config.flat().get, PATH_FLAGS))):
        tf_setup.load_tensorflow()
        from tfgcnn.engine.training.devices import configure_devices

        configure_devices(config.devices)  # Reading the data will be TensorFlow's first use.
    if earlier:
        plan = plan._replace(config=resume.without_lost_test_data(earlier, config, plan.in_memory))
    data = pipeline.read(folder, plan)
    if earlier:
        resume.check_same_data(earlier, data.splits)
    seen = {
        f"the {split} data": f"{facts['rows']:,} rows of fingerprint {facts['fingerprint'][:12]}"
        for split, facts in describe(data.splits).items()
    }
    group.assert_equal(seen, "Give all the same files.")
    return data


def _train(data: Read, group: WorkerGroup) -> tuple[Fits, TrainedModel | None]:
    """All workers train together. The other stages are the chief's, who alone gets the model."""
    folder, plan, calibrated = data.folder, data.plan, None
    with preparing(data, group) as prepared:
        fits = pipeline.fit(plan, prepared)
        if group.is_chief:
            calibrated = pipeline.calibrate(data, fits)
            pipeline.export(folder, calibrated)
        reported = group.from_chief(lambda: folder.finished and has_report(folder))
        more, audit = {}, None
        if plan.config.training.folds and not (plan.fold or reported):
            more["folds"], audit = cross_validate(data, _train, group)
        if calibrated:
            if plan.config.has_teacher and plan.config.choice.task == "classify":
                compares = group is ALONE and not folder.finished
                alone = without_teacher(data, fits, fit_and_calibrate) if compares else None
                more["teacher"] = {"without_teacher": alone}
            pipeline.report(data, fits, calibrated, more, audit)
    group.barrier()
    files.looked_up(folder.metrics)
    return fits, calibrated.model if calibrated else None


def _start(data: Read, prepared: Prepared, group: WorkerGroup) -> Prepared:
    """Writes the run's record. A finished run that will change first sets its model aside."""
    folder, record, earlier = data.folder, prepared.record, data.plan.earlier
    start = {f"the checksum of {arg('embeddings')} or {arg('init_from')}": record.start}
    group.assert_equal(start, "Give all the same.")
    trains_on = not prepared.fit.trainer.is_complete
    if earlier:
        _warn_of_other_tables(folder, earlier.config.text.tokens)
        resume.check_same_start(earlier, data.plan.config, record.start)
        finished = group.from_chief(lambda: folder.finished)
        record = resume.resumed_record(earlier, record, trains_on, finished)
    if group.is_chief:
        if earlier:
            resume.reopen_if_outdated(folder, earlier, record, trains_on)
        record.write(folder)
        files.remove(folder.pending_flags)
        if trains_on:
            files.discard(folder.refit.path)
        prepared.fit.setup.lexicon.keep(folder)
    return prepared._replace(record=record)


def _warn_of_other_tables(folder: RunFolder, tokens: str) -> None:
    """From here on, a resumed run has this TensorFlow's Unicode tables."""
    with contextlib.suppress(files.DamagedFile):  # Resuming mends that.
        stored = files.read_arrays(folder.features) if folder.features.exists() else {}
        warn_of_other_tables(tables_among(stored).checksum(), tokens, folder.path)


def _complete_without_data(folder: RunFolder, plan: Plan, group: WorkerGroup) -> TrainedModel:
    logger.info("The run is finished, so its data is not needed.")
    record = read_record(folder)
    thresholds.require_precision(record.config, folder)
    config = dataclasses.replace(record.config, report=plan.config.report)
    record = dataclasses.replace(record, config=config)
    model = open_model(folder, record, plan.config.devices, group)
    if group.is_chief:
        with model.device_scope():
            _write_missing_outputs(folder, model)
        files.remove(folder.pending_flags)
    group.barrier()
    return model


def _write_missing_outputs(folder: RunFolder, model: TrainedModel) -> None:
    from tfgcnn.export.current import ensure_export

    ensure_export(model, folder)
    model.hand_on(folder)
    if not has_report(folder):
        logger.warning("Without its data, the new report shows no rows.")
        findings = model.findings(None, None, model.record.config.report.report_texts)
        write_report(folder, read_record(folder), folder.read_metrics(), findings)
