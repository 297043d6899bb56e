"""What a checkpoint remembers besides the weights and the optimizer's slots."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from tfgcnn.base.formatting import Metrics

_FIRST_LOSS_SCALE = 2.0**15
_STEPS_TO_DOUBLE = 1000
_CURVE_POINTS = 300
_BETTER_WHEN_LOWER = ("loss", "perplexity", "rmse", "token_error_rate")
# A checkpoint's key for each field. The keys are part of the run folder's format.
_STORED_AS = {
    "step": "step",
    "validated_step": "reviewed_step",
    "best_score": "best_score",
    "stale_validations": "stale_reviews",
    "loss_scale": "loss_scale",
    "clean_steps": "clean_steps",
    "seconds": "seconds",
    "timed_examples": "timed_examples",
    "timed_seconds": "timed_seconds",
    "curves": "curves",
}


def score_of(metrics: Metrics, monitor: str) -> float:
    """The monitored metric, signed so that more is better."""
    # A correlation is undefined while every answer is the same.
    value = -1.0 if metrics[monitor] is None else metrics[monitor]
    return -value if monitor in _BETTER_WHEN_LOWER else value


@dataclasses.dataclass
class TrainState:
    """The step number alone says where training stands in the data, the noise and the schedule.

    Attributes:
        validated_step: the last step after which the weights were validated.
        best_score: the monitored metric and then the loss, both signed so that more is better.
        stale_validations: how many validations in a row have not beaten `best_score`.
        loss_scale: for float16 only, as is `clean_steps`, the steps since it last changed.
        seconds: in the training loop, validation and saving included.
        timed_examples: those of every step but a process's first, which traces.
        timed_seconds: the time that those steps took, waiting for input included.
        curves: the [step, value] points of each metric, under a name such as `valid/loss`.
    """

    step: int = 0
    validated_step: int = 0
    best_score: list[float] | None = None
    stale_validations: int = 0
    loss_scale: float = _FIRST_LOSS_SCALE
    clean_steps: int = 0
    seconds: float = 0.0
    timed_examples: int = 0
    timed_seconds: float = 0.0
    curves: dict[str, list[list[float]]] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{field: stored[key] for field, key in _STORED_AS.items() if key in stored})

    def stored(self) -> dict[str, Any]:
        return {key: getattr(self, field) for field, key in _STORED_AS.items()}

    def plot(self, group: str, values: Mapping[str, float]) -> None:
        """A long curve is thinned evenly, so that a checkpoint does not grow with the steps."""
        for name, value in values.items():
            points = self.curves.setdefault(f"{group}/{name}", [])
            points.append([self.step, value])
            if len(points) > 2 * _CURVE_POINTS:
                points[:] = {
                    point[0] * _CURVE_POINTS // self.step: point for point in points
                }.values()

    def record_validation(self, metrics: Metrics, monitor: str) -> bool:
        """Records a validation, and returns whether it is the best so far."""
        # The loss breaks ties, which are common when the validation split is small.
        score = [score_of(metrics, monitor), -metrics["loss"]]
        if self.best_score is not None and score <= self.best_score:
            self.stale_validations += 1
            return False
        self.best_score, self.stale_validations = score, 0
        return True

    def stopped_early(self, patience: int, total_steps: int) -> bool:
        return 0 < patience <= self.stale_validations and self.step < total_steps

    def rescale_loss(self, overflowed: bool) -> None:
        self.clean_steps += 1
        if overflowed or self.clean_steps == _STEPS_TO_DOUBLE:
            self.loss_scale *= 0.5 if overflowed else 2
            self.clean_steps = 0
