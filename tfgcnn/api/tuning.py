"""--tune_seconds: searching a few flags with Optuna, on the validation rows."""

import dataclasses
import logging
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tfgcnn.api.pipeline import Calibrated, Fits, Read
from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.installing import install_command
from tfgcnn.base.log import counted, logger
from tfgcnn.engine.training.state import score_of
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import OPTIONS, Config, from_flat, refuse_idle_flags
from tfgcnn.settings.options import as_typed

# The least and the greatest multiple of the value that the run would have without a search.
_MULTIPLES = {"learning_rate": (0.25, 2.0), "embedding_rate": (0.125, 2.0), "epochs": (0.5, 2.0)}
_DROPOUTS = 0.0, 0.7
_FILTER_SIZES = ("1,2,3", "2,3,4", "3,4,5")
_RANDOM_TRIALS = 5
# The share by which the loss must fall. The best of several equal trials gains a little by luck.
_LEAST_GAIN = 0.01

Train = Callable[[Read], tuple[Fits, Calibrated]]


class Trial(NamedTuple):
    """`score` is the validation figure of --monitor, signed so that more is better."""

    flags: dict[str, Any]
    loss: float
    score: float
    epochs: float
    seconds: float


def tune(data: Read, train: Train) -> Read:
    """Returns the same data, with a plan that has the winner's flags as if they had been typed."""
    optuna, plan, started = import_optuna(), data.plan, time.monotonic()
    limit = plan.config.training.tune_seconds or 0
    logger.info(f"Tuning for {counted(limit, 'second')}, starting from the run's own flags.")
    first = _try(data, {}, train)
    if first is None:
        logger.warning("There are no validation rows to tune on. Keeping the run's own flags.")
        return data
    space, start = _space(optuna.distributions, plan.config, plan.typed or [], first.epochs)
    trials, count = [first], 1
    with tf_setup.hushed(logging.getLogger("optuna")):
        seed = plan.config.training.seed
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(sampler=sampler)
    study.add_trial(optuna.trial.create_trial(params=start, distributions=space, value=first.loss))
    while space and time.monotonic() - started + max(x.seconds for x in trials) < limit:
        asked, count = study.ask(space), count + 1
        flags = {name: _rounded(name, value) for name, value in asked.params.items()}
        try:
            trial = _try(data, flags, train)
        except UserError as error:  # Such as a loss that is not finite.
            logger.warning(f"{_shown(flags)} failed: {error.reason}.")
            study.tell(asked, state=optuna.trial.TrialState.FAIL)
        else:
            assert trial  # It has the first's validation rows.
            trials.append(trial)
            study.tell(asked, trial.loss)
    winner = winner_of(trials)
    best = f"The best flags are {_shown(winner.flags)}" if winner.flags else "None beat the first."
    logger.info(f"Tuning made {counted(count, 'trial')}. {best}")
    config = from_flat({**plan.config.flat(), **winner.flags})
    typed = sorted({*(plan.typed or ()), *winner.flags})
    return dataclasses.replace(data, plan=plan._replace(config=config, typed=typed))


def winner_of(trials: list[Trial]) -> Trial:
    """The loss decides, being steadier than an accuracy. The first wins unless clearly beaten."""
    first = trials[0]
    better = [
        trial
        for trial in trials
        if trial.loss < (1 - _LEAST_GAIN) * first.loss and trial.score >= first.score
    ]
    return min(better, key=lambda trial: trial.loss, default=first)


def import_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        command = install_command("optuna")
        raise UserError(
            f"{arg('tune_seconds')} needs Optuna.", f"Install it with: {command}"
        ) from None
    return optuna


def _try(data: Read, flags: dict[str, Any], train: Train) -> Trial | None:
    """One fit in a scratch folder, which never sees the test data. None without validation."""
    started, data = time.monotonic(), data.without_test_data()
    config = from_flat({**data.plan.config.flat(), **flags, "folds": None})
    plan = data.plan._replace(config=config, first_fit_only=True)
    with tempfile.TemporaryDirectory(prefix="tfgcnn-") as scratch, tf_setup.hushed(logger):
        fits, calibrated = train(Read(RunFolder(Path(scratch)), plan, data.splits))
    if "valid" not in fits.first.setup.batches:
        return None
    with calibrated.model.device_scope():
        metrics = calibrated.model.measure(fits.first.setup.batches["valid"])
    schedule, monitor = fits.first.trainer.schedule, config.training.monitor
    del fits, calibrated
    tf_setup.give_back_memory()
    figures = (f"{name} {metrics[name] or 0:.4f}" for name in dict.fromkeys(("loss", monitor)))
    logger.info(f"Validation {', '.join(figures)}: {_shown(flags) or 'the first trial'}")
    epochs = schedule.total_steps / schedule.steps_per_epoch
    seconds = time.monotonic() - started
    return Trial(flags, metrics["loss"], score_of(metrics, monitor), epochs, seconds)


def _space(
    kinds: Any, config: Config, typed: list[str], epochs: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Optuna's distribution for each flag that is free to change, and the first trial's value."""
    start = config.flat() | {"epochs": math.ceil(epochs)}
    start["filter_sizes"] = as_typed(start["filter_sizes"])
    space = {
        name: kinds.FloatDistribution(low * start[name], high * start[name], log=True)
        for name, (low, high) in _MULTIPLES.items()
    }
    space["epochs"] = kinds.IntDistribution(
        math.ceil(space["epochs"].low), int(space["epochs"].high), log=True
    )
    space["dropout"] = kinds.FloatDistribution(_DROPOUTS[0], max(_DROPOUTS[1], start["dropout"]))
    sizes = dict.fromkeys((start["filter_sizes"], *_FILTER_SIZES))
    space["filter_sizes"] = kinds.CategoricalDistribution(list(sizes))
    fixed = {*typed, *(["epochs"] if config.training.max_steps else [])}
    free = [name for name in space if name not in fixed and _can_change(name, config)]
    return {name: space[name] for name in free}, {name: start[name] for name in free}


def _can_change(name: str, config: Config) -> bool:
    try:
        refuse_idle_flags({name: None}, config)
    except UserError:
        return False
    has_start = config.model.earlier_run or config.model.pretrained
    return not (has_start and OPTIONS[name].inherited == "exact")


def _rounded(name: str, value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return float(f"{value:.2g}") if name in _MULTIPLES else min(round(value, 2), 0.99)


def _shown(flags: dict[str, Any]) -> str:
    return " ".join(f"{arg(name)}={value}" for name, value in flags.items())
