"""One process's work on a run: prepare, train, and then write the outputs that are missing."""

import dataclasses
from typing import Any

from tfgcnn import files
from tfgcnn.api.classifier_job import TrainedClassifier
from tfgcnn.api.job import Setup, TrainedModel
from tfgcnn.api.lm_job import TrainedLanguageModel
from tfgcnn.api.run import Run
from tfgcnn.api.splits import Splits, describe, with_absolute_paths
from tfgcnn.config import Config
from tfgcnn.models import weights
from tfgcnn.notes import counted, logger
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.text.vocabulary import FIRST_WORD_ID, Vocabulary
from tfgcnn.training.checkpoints import Checkpoints
from tfgcnn.training.devices import Devices, choose_devices, memory_explained
from tfgcnn.training.summaries import write_projector
from tfgcnn.training.trainer import Trainer

JOBS: dict[str, type[TrainedModel]] = {"classify": TrainedClassifier, "lm": TrainedLanguageModel}


@memory_explained()
def train_and_finish(
    folder: RunFolder,
    config: Config,
    earlier: RunRecord | None,
    splits: Splits | None,
) -> Run:
    """`earlier` is the record of a resumed run; `splits` is None if that needs no more training."""
    devices = choose_devices(config.devices)
    job = JOBS[config.choice.task]
    if splits is None:
        assert earlier is not None
        model = job(folder, earlier, devices)
        _export(model, folder, earlier)
        return Run(folder, model)
    setup = job.set_up(splits, config, devices)
    trainer = _make_trainer(folder, config, setup, devices)
    record = RunRecord(
        config=with_absolute_paths(config),
        labels=setup.labels,
        data=describe(splits),
        columns=dict(splits["train"].understood.columns),
        devices={"names": devices.names, "precision": devices.precision},
        exported=earlier.exported if earlier else None,
    )
    if earlier and folder.finished and trainer.settled:
        # Nothing will train, so the record keeps the flags that did.
        trained_with = dataclasses.replace(earlier.config, data=record.config.data)
        record = dataclasses.replace(record, config=trained_with, devices=earlier.devices)
    if not trainer.settled or (earlier and earlier.data != record.data):
        folder.metrics.unlink(missing_ok=True)
    record.write(folder)
    _keep_vocabulary(folder, setup.vocabulary)
    _fit(trainer, folder, config, resumed=earlier is not None)
    model = job(folder, record, devices)
    _export(model, folder, record)
    if not folder.finished:
        files.write_json(folder.metrics, _metrics(trainer, model, setup))
    return Run(folder, model)


def _make_trainer(folder: RunFolder, config: Config, setup: Setup, devices: Devices) -> Trainer:
    logger.info(
        f"Model: {config.model.model}, {setup.task.model.count_params():,} parameters. "
        f"Devices: {', '.join(devices.names)}. Precision: {devices.precision}."
    )
    train, valid = setup.batches["train"], setup.batches.get("valid")
    checkpoints = Checkpoints(folder.checkpoints)
    return Trainer(setup.task, train, valid, config.training, devices, checkpoints)


def _keep_vocabulary(folder: RunFolder, vocabulary: Vocabulary) -> None:
    """Stores a new run's vocabulary, or checks that a resumed run's data still gives the same."""
    if not folder.vocabulary.exists():
        files.write_json(folder.vocabulary, list(vocabulary.words))
    elif files.read_json(folder.vocabulary) != list(vocabulary.words):
        raise files.damaged(folder.vocabulary, "it is not the vocabulary of this data")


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


def _export(model: TrainedModel, folder: RunFolder, record: RunRecord) -> None:
    """Exports the best weights unless that is done. A version, once written, never changes."""
    done = record.exported
    checksum = weights.checksum(weights.variables_of(model.task.model))
    if done and done["checksum"] == checksum and (folder.export / str(done["version"])).is_dir():
        return
    vectors = model.task.model.embedding.table.numpy()[FIRST_WORD_ID:]
    write_projector(folder.tensorboard, model.vocabulary.words, vectors)
    exported = {"version": int(model.export(folder.export).name), "checksum": checksum}
    dataclasses.replace(record, exported=exported).write(folder)


def _metrics(trainer: Trainer, model: TrainedModel, setup: Setup) -> dict[str, Any]:
    state = trainer.state
    speed = state.timed_examples / state.timed_seconds if state.timed_seconds else None
    metrics: dict[str, Any] = {
        "train": {
            "steps": state.step,
            "best_step": model.step,
            "seconds": state.seconds,
            "examples_per_second": speed,
            "parameters": model.task.model.count_params(),
        }
    }
    for split in ("valid", "test"):
        metrics[split] = model.measure(setup.batches[split]) if split in setup.batches else None
    return metrics
