"""One process's work on a run: prepare, train, and then write the outputs that are missing."""

import dataclasses
import functools
import math
from typing import Any

from tfgcnn.api.folds import cross_validate
from tfgcnn.api.outputs import ensure_export, findings_on, report_on
from tfgcnn.api.plan import Plan
from tfgcnn.api.resume import check_same_start
from tfgcnn.api.run import Run
from tfgcnn.base import files, tf_setup
from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import counted, logger
from tfgcnn.data.loading import Splits, describe, with_absolute_paths
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.engine.task import Task
from tfgcnn.engine.trained import Setup, TrainedModel
from tfgcnn.engine.training.devices import Devices, choose_devices, memory_explained
from tfgcnn.engine.training.schedule import Schedule
from tfgcnn.engine.training.state import TrainState
from tfgcnn.engine.training.trainer import Trainer
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.lexicon import keep_lexicon
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.config import Config
from tfgcnn.settings.training_flags import TrainConfig
from tfgcnn.tasks.classify.trained import TrainedClassifier
from tfgcnn.tasks.lm.trained import TrainedLanguageModel
from tfgcnn.tasks.translate.trained import TrainedTranslator

TRAINED_BY_TASK: dict[str, type[TrainedModel]] = {
    "classify": TrainedClassifier,
    "lm": TrainedLanguageModel,
    "seq2seq": TrainedTranslator,
}
_WORTH_COLLECTING = 100_000  # Parameters. A collection takes a third of a second.


@memory_explained()
def train_and_finish(
    folder: RunFolder, plan: Plan, splits: Splits | None, group: WorkerGroup
) -> Run:
    """`splits` is None for a finished run whose data is gone.

    All workers train together. What comes between and after is the chief's work alone.
    """
    devices = choose_devices(plan.config.devices, group)
    trained = functools.partial(TRAINED_BY_TASK[plan.config.choice.task], folder, devices=devices)
    if group.is_chief and plan.earlier and plan.earlier.config.report != plan.config.report:
        for report in folder.path.rglob(folder.report.name):  # The folds have theirs.
            report.unlink()
    model: TrainedModel | None = None
    if splits is not None:
        model = _train(folder, plan, splits, devices)
    elif group.is_chief:
        record = read_record(folder)
        config = dataclasses.replace(record.config, report=plan.config.report)
        ensure_export(model := trained(dataclasses.replace(record, config=config)), folder)
        if not folder.report.exists():
            logger.warning("Without its data, the new report shows no rows.")
            report_on(folder, files.read_json(folder.metrics), findings_on(model, "", {}, {}))
    group.barrier()
    files.looked_up(folder.metrics)
    model = model or trained(read_record(folder))
    if _parameters(model.task) >= _WORTH_COLLECTING:
        tf_setup.give_back_memory()
    return Run(folder, model)


def _train(folder: RunFolder, plan: Plan, splits: Splits, devices: Devices) -> TrainedModel | None:
    """Returns the chief's model."""
    trained, group = TRAINED_BY_TASK[plan.config.choice.task], devices.group
    setup = trained.set_up(splits, plan.config, devices, plan.fold)
    trainer, record = _start(folder, plan, splits, setup, devices)
    _fit(trainer, folder, plan.config, resumed=plan.earlier is not None)
    model, metrics, findings = None, dict[str, Any](), None
    shown = "test" if "test" in setup.batches else "valid"
    needs_report = group.is_chief and not folder.report.exists()
    if group.is_chief:
        model, metrics = calibrate_and_validate(folder, record, setup, trainer, devices)
    if model and needs_report and shown == "valid":  # Before a second fit learns those rows.
        findings = findings_on(model, shown, splits, setup.batches)
    if setup.refit:
        epochs = group.gather(model.step if model else 0)[0] / trainer.schedule.steps_per_epoch
        setup = setup.refit()
        again = _refit(folder, record.config, setup, devices, epochs)
        if model:
            metrics["train"]["refit_steps"] = again.step
            metrics["train"]["seconds"] += again.seconds
            model = trained(folder, dataclasses.replace(model.record, refitted=True), devices)
    if model:
        ensure_export(model, folder)
        if needs_report and shown == "test":
            findings = findings_on(model, shown, splits, setup.batches)
    finished, reported = group.from_chief(lambda: (folder.finished, not needs_report))
    if finished and reported:
        return model
    folds = {}
    if plan.config.training.folds and not plan.fold:
        folds["folds"] = cross_validate(folder, plan, splits, train_and_finish, group)
    if model and finished:
        report_on(folder, files.read_json(folder.metrics), findings)
    elif model:
        test = model.measure(setup.batches["test"]) if shown == "test" else None
        metrics["train"]["parameters"] = _parameters(setup.task)
        metrics |= {"test": test, **folds, **setup.facts}
        report_on(folder, metrics, findings)
        files.write_json(folder.metrics, metrics)
    return model


def _start(
    folder: RunFolder, plan: Plan, splits: Splits, setup: Setup, devices: Devices
) -> tuple[Trainer, RunRecord]:
    """Writes the run's record, and removes the outputs that training on will outdate."""
    config, earlier, group = plan.config, plan.earlier, devices.group
    group.assert_equal(
        {"the checksum of --embeddings or --init_from": setup.start}, "Give all the same."
    )
    if earlier:
        check_same_start(earlier, config, setup.start)
    workers = f" on each of {group.size} workers" if group.size > 1 else ""
    logger.info(
        f"Model: {config.model.model}, {_parameters(setup.task):,} parameters. "
        f"Devices: {', '.join(devices.names)}{workers}. Precision: {devices.precision}."
    )
    trainer = _make_trainer(folder, config.training, setup, devices)
    record = _record(plan, splits, setup, devices)
    if earlier and trainer.is_complete:
        record = _as_trained(record, earlier, group.from_chief(lambda: folder.finished))
    if group.is_chief:
        if not trainer.is_complete or (earlier and earlier.data != record.data):
            folder.metrics.unlink(missing_ok=True)
        if not folder.finished or (earlier and earlier.config.data != record.config.data):
            folder.report.unlink(missing_ok=True)
        record.write(folder)
        if not trainer.is_complete:
            files.remove(folder.refit.path)
        keep_lexicon(folder, setup.lexicon)
    return trainer, record


def _record(plan: Plan, splits: Splits, setup: Setup, devices: Devices) -> RunRecord:
    workers = {"workers": devices.group.size} if devices.group.size > 1 else {}
    return RunRecord(
        config=with_absolute_paths(plan.config),
        labels=setup.labels,
        data=describe(splits),
        columns=splits["train"].detected.to_remember,
        devices={"names": devices.names, "precision": devices.precision, **workers},
        exported=plan.earlier.exported if plan.earlier else None,
        fold=plan.fold,
        encoder=setup.encoder,
        start=setup.start,
        output_limit=setup.output_limit,
        typed=plan.typed,
    )


def _as_trained(record: RunRecord, earlier: RunRecord, finished: bool) -> RunRecord:
    """For a resumed run whose first fit is over. If nothing will train, it keeps its old flags."""
    kept = {name: getattr(earlier, name) for name in ("mix", "thresholds", "refitted")}
    if finished:
        now = record.config
        trained_with = dataclasses.replace(earlier.config, data=now.data, report=now.report)
        kept.update(config=trained_with, devices=earlier.devices)
        if record.typed and earlier.typed is not None:
            taken = {*now.data.options(), *now.report.options()} & set(record.typed)
            kept.update(typed=sorted({*earlier.typed, *taken}))
    return dataclasses.replace(record, **kept)


def calibrate_and_validate(
    folder: RunFolder, record: RunRecord, setup: Setup, trainer: Trainer, devices: Devices
) -> tuple[TrainedModel, dict[str, Any]]:
    """Calibrates the first fit, and measures it on the validation data."""
    training = record.config.training
    planned = Schedule.of(training, trainer.schedule.steps_per_epoch, *setup.task.usual_length)
    # A second fit repeats all of a first that ran to its end, so those last weights stand for it.
    ran_out = not trainer.state.stopped_early(training.patience, planned.total_steps)
    first = dataclasses.replace(record, refitted=False)
    model = TRAINED_BY_TASK[record.config.choice.task](
        folder, first, devices, bool(setup.refit) and ran_out
    )
    if valid := setup.batches.get("valid"):
        model.calibrate(valid)
    metrics = {"train": _effort(trainer, model.step), "valid": valid and model.measure(valid)}
    if setup.refit:
        dataclasses.replace(model.record, refitted=record.refitted).write(folder)
    return model, metrics


def _parameters(task: Task) -> int:
    return sum(math.prod(weight.shape) for weight in task.model.trainable_weights)


def _make_trainer(
    folder: RunFolder, config: TrainConfig, setup: Setup, devices: Devices
) -> Trainer:
    train, valid = setup.batches["train"], setup.batches.get("valid")
    return Trainer(setup.task, train, valid, config, devices, Checkpoints(folder.checkpoints))


def _fit(trainer: Trainer, folder: RunFolder, config: Config, resumed: bool) -> None:
    step, total = trainer.state.step, trainer.schedule.total_steps
    if (peak := trainer.schedule.peak) != config.training.peak_learning_rate and not trainer.done:
        warmup = counted(trainer.schedule.warmup_steps, "step")
        logger.info(f"The learning rate is scaled to {peak:g}, after a warm-up of {warmup}.")
    if not trainer.done:
        start = (
            f"Resuming at step {step:,} of {total:,}" if resumed else f"Training {total:,} steps"
        )
        logger.info(
            f"{start} in {folder.path}. To watch: tensorboard --logdir {folder.tensorboard}"
        )
    elif not trainer.stopped_early:
        limit = "max_steps" if config.training.max_steps == total else "epochs"
        logger.info(f"Training already ended at step {step:,}. To train on, raise --{limit}.")
    trainer.fit(folder.tensorboard, config.flat())
    if trainer.stopped_early:
        logger.info(
            f"Stopped early at step {trainer.state.step:,}: no better {config.training.monitor} "
            f"in {counted(trainer.state.stale_validations, 'validation')}. --patience=0 trains on."
        )


def _refit(
    folder: RunFolder, config: Config, setup: Setup, devices: Devices, epochs: float
) -> TrainState:
    steps = round(epochs * setup.batches["train"].per_epoch)
    steps = min(steps, config.training.max_steps or steps)
    plan = dataclasses.replace(config.training, epochs=None, max_steps=steps, eval_every=steps)
    if devices.group.is_chief:
        keep_lexicon(folder.refit, setup.lexicon)
    trainer = _make_trainer(folder.refit, plan, setup, devices)
    if not trainer.done:
        logger.info(
            f"Training {steps:,} steps anew, with the validation rows too. --norefit skips this."
        )
    trainer.fit(folder.tensorboard / "refit", config.flat())
    return trainer.state


def _effort(trainer: Trainer, best_step: int) -> Metrics:
    state = trainer.state
    speed = state.timed_examples / state.timed_seconds if state.timed_seconds else None
    return {
        "steps": state.step,
        "best_step": best_step,
        "seconds": state.seconds,
        "examples_per_second": speed,
    }
