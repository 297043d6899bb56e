"""The training loop."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable

import tensorflow as tf

from tfgcnn.base import files
from tfgcnn.base.errors import Interrupted, UserError, arg
from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import logger
from tfgcnn.engine.layers import weights
from tfgcnn.engine.layers.own_network import own_network_of
from tfgcnn.engine.task import Batches, Task, Totals
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.evaluation import Evaluator, add_totals
from tfgcnn.engine.training.feed import iterate
from tfgcnn.engine.training.progress import Progress, scalars
from tfgcnn.engine.training.schedule import Schedule
from tfgcnn.engine.training.state import TrainState
from tfgcnn.engine.training.step import TrainStep
from tfgcnn.engine.training.stop_request import StopRequest
from tfgcnn.engine.training.summaries import Summaries
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.settings.training_flags import TrainConfig

_REPORT_EVERY = 25


@dataclasses.dataclass
class _Window:
    """Sums over the steps since the last report."""

    totals: Totals = dataclasses.field(default_factory=dict)
    norms: list[float] = dataclasses.field(default_factory=list)
    examples: int = 0
    seconds: float = 0.0


class Trainer:
    """Trains a task from its latest checkpoint, or from the start if there is none.

    In a cluster, the chief alone writes and validates, and every worker takes the same decisions.
    """

    def __init__(
        self,
        task: Task,
        train: Batches,
        valid: Batches | None,
        config: TrainConfig,
        devices: Devices,
        checkpoints: Checkpoints,
        step: TrainStep | None = None,
    ) -> None:
        self._task, self._train, self._valid = task, train, valid
        self._config, self._devices, self._group = config, devices, devices.group
        self._checkpoints = checkpoints
        self.schedule = Schedule.of(config, train.per_epoch, *task.usual_length, devices.replicas)
        self.step = step or TrainStep(task, task.first_state(train), config, devices)
        self.evaluate = Evaluator(task, devices)
        self._weights = weights.variables_of(task.model)
        carried = {f"carried.{name}": rows for name, rows in self.step.carried.items()}
        self._variables = {**self._weights, **self.step.optimizer.slots, **carried}
        self.state = self._restore()
        self._group.assert_equal(
            {"the last checkpoint's step": self.state.step}, "Start them again."
        )

    @property
    def stopped_early(self) -> bool:
        return self.state.stopped_early(self._config.patience, self.schedule.total_steps)

    @property
    def done(self) -> bool:
        return self.stopped_early or self.state.step >= self.schedule.total_steps

    @property
    def is_complete(self) -> bool:
        """Whether `fit` would change nothing."""
        return self.done and self.state.validated_step == self.state.step

    def fit(self, open_summaries: Callable[[], Summaries]) -> None:
        """Runs to the end of the schedule or an early stop, leaving the best weights on disk.

        Raises:
            Interrupted: after saving, on Ctrl-C or SIGTERM.
            UserError: without saving, when the loss is no longer finite.
        """
        state = self.state
        if self.is_complete:
            return
        with contextlib.ExitStack() as stack:
            self._stop = stack.enter_context(StopRequest())
            self._summaries = None
            if self._group.is_chief:
                self._summaries = stack.enter_context(contextlib.closing(open_summaries()))
            self._progress = stack.enter_context(
                Progress(self.schedule, state.step, self._task.unit)
            )
            self._clock = time.perf_counter() - state.seconds
            if self.done:  # A resume has cut the schedule short, or the best weights are lost.
                self.validate()
            else:
                self._loop()
            # No worker leaves before the chief has saved.
            signals = self._group.gather(self._stop.signal_number)
        if number := next(filter(None, signals), self._stop.signal_number):
            logger.info(f"Saved a checkpoint at step {state.step}.")
            raise Interrupted(number)

    def _loop(self) -> None:
        state, schedule = self.state, self.schedule
        steps, parts = (state.step, schedule.total_steps), self._devices.settings.accumulate_steps
        batches = iterate(self._task, self._train, self._devices, *steps, parts)
        first_step = state.step
        window = _Window()
        while not self.done:
            agreed = self._take_step(batches, window, timed=state.step > first_step)
            validates = state.step % schedule.eval_every == 0 or state.step == schedule.total_steps
            if validates or state.step % _REPORT_EVERY == 0:
                self._report(window)
                window = _Window()
            if validates:
                self.validate()
            # A worker's signal reaches the others with the next step's sums.
            stopping = agreed or (self._group.size == 1 and self._stop.signal_number is not None)
            if not validates and (stopping or state.step % self._config.checkpoint_every == 0):
                self._save()
            if stopping:
                return

    def _take_step(self, batches: list[tf.data.Iterator], window: _Window, timed: bool) -> bool:
        """Returns whether any worker had been told to stop."""
        state, scaled = self.state, self.step.scales_loss
        started = time.perf_counter()
        rate = self.schedule.learning_rate(state.step)
        asked = self._stop.signal_number is not None
        result = self.step(batches, rate, state.loss_scale if scaled else 1.0, asked)
        state.step += 1
        overflowed = not math.isfinite(result.gradient_norm)
        if not result.has_finite_loss:
            raise self._diverged("The loss")
        if overflowed and not (scaled and state.loss_scale > 1):
            raise self._diverged("The gradient")
        if scaled:
            state.rescale_loss(overflowed)
        window.totals = add_totals(window.totals, result.totals)
        if not overflowed:
            window.norms.append(result.gradient_norm)
        self._progress.stepped()
        if timed:
            examples, seconds = int(result.totals["count"]), time.perf_counter() - started
            window.examples += examples
            window.seconds += seconds
            state.timed_examples += examples
            state.timed_seconds += seconds
        return result.stop

    def _report(self, window: _Window) -> None:
        if not self._summaries:
            return
        step = self.state.step
        metrics = self._task.metrics(window.totals, self._train)
        values = scalars(metrics)
        self.state.plot("train", values)
        values["learning_rate"] = self.schedule.learning_rate(step - 1)
        values["parameter_norm"] = self._parameter_norm()
        if window.norms:
            values["gradient_norm"] = sum(window.norms) / len(window.norms)
        if window.seconds:
            values[self._task.speed_name] = window.examples / window.seconds
        if self.step.scales_loss:
            values["loss_scale"] = self.state.loss_scale
        self._summaries.scalars(step, "train", values)
        self._progress.trained(step, metrics, values.get(self._task.speed_name))

    def validate(self) -> None:
        """Validates and saves. Without validation data, the latest weights count as the best."""
        step, best = self.state.step, True
        self._parameter_norm()
        totals: Totals = {}
        metrics: Metrics = {}
        if self._valid is not None:
            totals = self.evaluate(self._valid)
            metrics = self._group.from_chief(lambda: self._task.metrics(totals, self._valid))
            if not math.isfinite(metrics["loss"]):
                raise self._diverged("The validation loss")
            best = self.state.record_validation(metrics, self._config.monitor)
            self.state.plot("valid", scalars(metrics))
            self._progress.validated(step, metrics, best)
        if self._summaries:
            self._summaries.scalars(step, "valid", scalars(metrics))
            self._summaries.tables_and_pictures(step, "valid", self._task.summaries(totals))
            arrays = weights.snapshot(self._weights)
            self._summaries.histograms(step, {name: arrays[name] for name in self.step.learned})
            # The best goes first: a run killed between the two repeats this validation on resuming.
            if best:
                self._checkpoints.save_best(step, arrays, time.perf_counter() - self._clock)
        self.state.validated_step = step
        self._save()

    def _parameter_norm(self) -> float:
        """Also the guard that keeps ruined weights out of a checkpoint."""
        norm = float(tf.linalg.global_norm(list(self.step.learned.values())))
        if not math.isfinite(norm):
            raise self._diverged("The norm of the weights")
        return norm

    def _save(self) -> None:
        self._parameter_norm()
        self.state.seconds = time.perf_counter() - self._clock
        if self._group.is_chief:
            arrays = weights.snapshot(self._variables)
            self._checkpoints.save(self.state.step, arrays, self.state.stored())

    def _restore(self) -> TrainState:
        checkpoint = self._checkpoints.latest()
        if checkpoint is None:
            return self._from_best() or TrainState()
        try:
            weights.restore(self._variables, checkpoint.arrays)
        except ValueError as error:
            if own_network_of(self._task.model):
                raise UserError(
                    f"{checkpoint.path} does not fit the class that {arg('model')} names: {error}.",
                    f"Undo the changes to its layers, or train in a new {arg('run_dir')}.",
                ) from None
            raise files.DamagedFile(
                checkpoint.path, error, "Delete it, and resume again."
            ) from None
        state = TrainState.from_stored(checkpoint.state)
        if state.validated_step and not self._checkpoints.has_best():
            logger.warning(
                f"{self._checkpoints.best_path} is lost or damaged. "
                f"Choosing the best weights again, from step {state.step} on."
            )
            state.validated_step, state.best_score, state.stale_validations = 0, None, 0
        return state

    def _from_best(self) -> TrainState | None:
        """A second fit never trains on, so a finished run keeps only the weights it ended with."""
        best = self._valid is None and self._checkpoints.has_best() and self._checkpoints.best()
        if (
            not best
            or self._checkpoints.by_step()
            or best.state["step"] != self.schedule.total_steps
        ):
            return None
        weights.restore(self._weights, best.arrays)
        return TrainState.from_stored({**best.state, "reviewed_step": best.state["step"]})

    def _diverged(self, what: str) -> UserError:
        saved = self._checkpoints.by_step()
        kept = (
            f"The last good checkpoint, of step {max(saved)}, is kept."
            if saved
            else "No checkpoint had been saved yet."
        )
        return UserError(
            f"{what} is not finite at step {self.state.step}, so training stopped.",
            f"{kept} Train again with a {arg('learning_rate')} below {self.schedule.peak:g}, a "
            f"tighter {arg('clip_norm')} or {arg('precision')}=float32; or {arg('resume', True)}, "
            "if the loss was sound until then.",
        )
