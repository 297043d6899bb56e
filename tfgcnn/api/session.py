"""One process's work on a run: prepare, train, and then write the outputs that are missing."""

import dataclasses
import math
from typing import Any

from tfgcnn import files
from tfgcnn.api.classifier_job import TrainedClassifier
from tfgcnn.api.folds import cross_validate
from tfgcnn.api.job import Setup, TrainedModel
from tfgcnn.api.lm_job import TrainedLanguageModel
from tfgcnn.api.resume import check_same_start
from tfgcnn.api.run import Run
from tfgcnn.api.splits import Splits, describe, with_absolute_paths
from tfgcnn.api.translator_job import TrainedTranslator
from tfgcnn.config import Config, TrainConfig
from tfgcnn.models import weights
from tfgcnn.notes import counted, logger
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.lexicon import keep_lexicon
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.tasks.task import Metrics
from tfgcnn.training.checkpoints import Checkpoints
from tfgcnn.training.devices import Devices, choose_devices, memory_explained
from tfgcnn.training.state import TrainState
from tfgcnn.training.summaries import PROJECTED_WORDS, write_projector
from tfgcnn.training.trainer import Trainer

JOBS: dict[str, type[TrainedModel]] = {
    "classify": TrainedClassifier,
    "lm": TrainedLanguageModel,
    "seq2seq": TrainedTranslator,
}


@memory_explained()
def train_and_finish(
    folder: RunFolder,
    config: Config,
    earlier: RunRecord | None,
    splits: Splits | None,
    fold: int | None = None,
) -> Run:
    """`earlier` is the record of a resumed run; `splits` is None if that needs no more training."""
    devices = choose_devices(config.devices)
    job = JOBS[config.choice.task]
    if splits is None:
        assert earlier is not None
        model = job(folder, earlier, devices)
        _export(model, folder)
        return Run(folder, model)
    fold = earlier.fold if earlier else fold
    setup = job.set_up(splits, config, devices, fold)
    if earlier:
        check_same_start(earlier, config, setup.start)
    logger.info(
        f"Model: {config.model.model}, {_parameters(setup):,} parameters. "
        f"Devices: {', '.join(devices.names)}. Precision: {devices.precision}."
    )
    trainer = as_trained = _make_trainer(folder, config.training, setup, devices)
    record = RunRecord(
        config=with_absolute_paths(config),
        labels=setup.labels,
        data=describe(splits),
        columns=splits["train"].understood.to_remember,
        devices={"names": devices.names, "precision": devices.precision},
        exported=earlier.exported if earlier else None,
        fold=fold,
        encoder=setup.encoder,
        start=setup.start,
        output_limit=setup.output_limit,
    )
    if earlier and trainer.settled:
        fitted = {name: getattr(earlier, name) for name in ("mix", "thresholds", "refitted")}
        record = dataclasses.replace(record, **fitted)
    if earlier and folder.finished and trainer.settled:
        # Nothing will train, so the record keeps the flags that did.
        trained_with = dataclasses.replace(earlier.config, data=record.config.data)
        record = dataclasses.replace(record, config=trained_with, devices=earlier.devices)
        as_trained = _make_trainer(folder, trained_with.training, setup, devices)
    if not trainer.settled or (earlier and earlier.data != record.data):
        folder.metrics.unlink(missing_ok=True)
    record.write(folder)
    if not trainer.settled:
        files.remove(folder.refit.path)
    keep_lexicon(folder, setup.lexicon)
    _fit(trainer, folder, config, resumed=earlier is not None)
    # A second fit repeats all of a first that ran to its end, so those last weights stand for it.
    last = setup.refit is not None and not as_trained.stopped_early
    model = job(folder, dataclasses.replace(record, refitted=False), devices, last)
    if valid := setup.batches.get("valid"):
        model.calibrate(valid)
    metrics: dict[str, Any] = {
        "train": _effort(trainer, model.step),
        "valid": valid and model.measure(valid),
    }
    if setup.refit:
        dataclasses.replace(model.record, refitted=record.refitted).write(folder)
        setup = setup.refit()
        again = _refit(
            folder, record.config, setup, devices, model.step / trainer.schedule.steps_per_epoch
        )
        metrics["train"]["refit_steps"] = again.step
        metrics["train"]["seconds"] += again.seconds
        model = job(folder, dataclasses.replace(model.record, refitted=True), devices)
    _export(model, folder)
    if not folder.finished:
        metrics["train"]["parameters"] = _parameters(setup)
        metrics["test"] = model.measure(setup.batches["test"]) if "test" in setup.batches else None
        if config.training.folds and not fold:
            metrics["folds"] = cross_validate(folder, config, splits, train_and_finish)
        files.write_json(folder.metrics, {**metrics, **setup.facts})
    return Run(folder, model)


def _parameters(setup: Setup) -> int:
    return sum(math.prod(weight.shape) for weight in setup.task.model.trainable_weights)


def _make_trainer(
    folder: RunFolder, config: TrainConfig, setup: Setup, devices: Devices
) -> Trainer:
    train, valid = setup.batches["train"], setup.batches.get("valid")
    return Trainer(setup.task, train, valid, config, devices, Checkpoints(folder.checkpoints))


def _fit(trainer: Trainer, folder: RunFolder, config: Config, resumed: bool) -> None:
    step, total = trainer.state.step, trainer.schedule.total_steps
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
            f"in {counted(trainer.state.stale_reviews, 'validation')}. --patience=0 trains on."
        )


def _refit(
    folder: RunFolder, config: Config, setup: Setup, devices: Devices, epochs: float
) -> TrainState:
    steps = round(epochs * setup.batches["train"].per_epoch)
    steps = min(steps, config.training.max_steps or steps)
    plan = dataclasses.replace(config.training, epochs=None, max_steps=steps, eval_every=steps)
    keep_lexicon(folder.refit, setup.lexicon)
    trainer = _make_trainer(folder.refit, plan, setup, devices)
    if not trainer.done:
        logger.info(
            f"Training {steps:,} steps anew, with the validation rows too. --norefit skips this."
        )
    trainer.fit(folder.tensorboard / "refit", config.flat())
    return trainer.state


def _export(model: TrainedModel, folder: RunFolder) -> None:
    """Exports the best weights unless that is done. A version, once written, never changes."""
    done = model.record.exported
    checksum = weights.checksum(weights.snapshot(weights.variables_of(model.task.model)))
    if not (
        done and done["checksum"] == checksum and (folder.export / str(done["version"])).is_dir()
    ):
        vectors = model.word_vectors(PROJECTED_WORDS)
        write_projector(folder.tensorboard, model.lexicon.vocabulary.words, vectors)
        done = {"version": int(model.export(folder.export).name), "checksum": checksum}
    record = dataclasses.replace(model.record, exported=done)
    if record != read_record(folder):
        record.write(folder)


def _effort(trainer: Trainer, best_step: int) -> Metrics:
    state = trainer.state
    speed = state.timed_examples / state.timed_seconds if state.timed_seconds else None
    return {
        "steps": state.step,
        "best_step": best_step,
        "seconds": state.seconds,
        "examples_per_second": speed,
    }
