"""One fit of a model: its trainer, where that writes, and what the user is told."""

import dataclasses

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import counted, logger
from tfgcnn.engine.layers import weights
from tfgcnn.engine.trained import Setup
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.schedule import Schedule
from tfgcnn.engine.training.step import TrainStep
from tfgcnn.engine.training.summaries import Summaries
from tfgcnn.engine.training.trainer import Trainer
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import Config
from tfgcnn.settings.training_flags import TrainConfig

_RATE_TO_GO_ON = 0.5  # Of the first fit's peak.


class Fit:
    """It starts from the folder's latest checkpoint, if there is one."""

    def __init__(
        self,
        folder: RunFolder,
        setup: Setup,
        config: TrainConfig,
        devices: Devices,
        step: TrainStep | None = None,
    ) -> None:
        """Another fit's `step` brings its trace and its optimizer's state."""
        self.setup, self.devices = setup, devices
        self._folder = folder
        self._checkpoints = Checkpoints(folder.checkpoints, setup.lexicon.checksums())
        train, valid = setup.batches["train"], setup.batches.get("valid")
        self.trainer = Trainer(setup.task, train, valid, config, devices, self._checkpoints, step)

    def run(self, config: Config) -> None:
        trainer, training = self.trainer, config.training
        if not trainer.done:
            self._announce(training)
        elif not trainer.stopped_early:
            limit = "max_steps" if training.max_steps == trainer.schedule.total_steps else "epochs"
            logger.info(
                f"Training already ended at step {trainer.state.step:,}. "
                f"To train for longer, raise --{limit}."
            )
        trainer.fit(lambda: self._first_summaries(config))
        if trainer.stopped_early:
            stale = counted(trainer.state.stale_validations, "validation")
            logger.info(
                f"Stopped early at step {trainer.state.step:,}: no better {training.monitor} "
                f"in {stale}. --patience=0 turns early stopping off."
            )

    def refit(self, config: Config) -> "Fit | None":
        """Trains on the validation rows too, for as many epochs as this fit's weights had."""
        if self.setup.refit is None:
            return None
        group, training = self.devices.group, config.training
        step = group.from_chief(lambda: self._step_in_use(training))
        anew, best = training.refit_from_scratch, step != self.trainer.state.step
        if not anew and best and (checkpoint := self._checkpoints.best()):
            weights.restore(weights.variables_of(self.setup.task.model), checkpoint.arrays)
        setup, epochs = self.setup.refit(), step / self.trainer.schedule.steps_per_epoch
        steps = max(round(epochs * setup.batches["train"].per_epoch), 1)
        steps = min(steps, training.max_steps or steps)
        training = dataclasses.replace(training, epochs=None, max_steps=steps, eval_every=steps)
        if not anew:
            rate = _RATE_TO_GO_ON * training.peak_learning_rate
            training = dataclasses.replace(training, learning_rate=rate, warmup_steps=None)
        if group.is_chief:
            setup.lexicon.keep(self._folder.refit)
        reused = None if anew else self.trainer.step
        second = Fit(self._folder.refit, setup, training, self.devices, reused)
        if not second.trainer.done:
            how = f"{steps:,} steps from the start" if anew else f"{counted(steps, 'step')} more"
            logger.info(f"Training {how}, with the validation rows too. --norefit skips this.")
        second.trainer.fit(lambda: Summaries(self._folder.tensorboard, self.trainer.state.step))
        return second

    def uses_last_weights(self, config: TrainConfig) -> bool:
        """A second fit repeats, or goes on from, all of a first that ran to its end."""
        if config.early_stopping:
            return False
        per_epoch = self.trainer.schedule.steps_per_epoch
        planned = Schedule.of(config, per_epoch, *self.setup.task.usual_length)
        stopped_early = self.trainer.state.stopped_early(config.patience, planned.total_steps)
        return self.setup.refit is not None and not stopped_early

    def effort(self, best_step: int) -> Metrics:
        state = self.trainer.state
        speed = state.timed_examples / state.timed_seconds if state.timed_seconds else None
        return {
            "steps": state.step,
            "best_step": best_step,
            "seconds": state.seconds,
            "examples_per_second": speed,
        }

    def _first_summaries(self, config: Config) -> Summaries:
        summaries = Summaries(self._folder.tensorboard)
        summaries.hyperparameters(self._folder.name, config.flat())
        if not self.trainer.state.step:
            summaries.model(self.setup.task.model)
        return summaries

    def _step_in_use(self, config: TrainConfig) -> int:
        best = None if self.uses_last_weights(config) else self._checkpoints.best()
        return best.state["step"] if best else self.trainer.state.step

    def _announce(self, config: TrainConfig) -> None:
        schedule, step, folder = self.trainer.schedule, self.trainer.state.step, self._folder
        if schedule.peak != config.peak_learning_rate:
            warmup = counted(schedule.warmup_steps, "step")
            logger.info(
                f"The learning rate is scaled to {schedule.peak:g}, after a warm-up of {warmup}."
            )
        total = schedule.total_steps
        start = f"Resuming at step {step:,} of {total:,}" if step else f"Training {total:,} steps"
        logger.info(
            f"{start} in {folder.path}. To watch: tensorboard --logdir {folder.tensorboard}"
        )
