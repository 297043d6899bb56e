"""How long to train, when to validate, and the learning rate at each step."""

import dataclasses
import math

from tfgcnn.settings.training_flags import TrainConfig

_POWERS = {"none": 0, "linear": 1, "sqrt": 0.5}


@dataclasses.dataclass(frozen=True)
class Schedule:
    total_steps: int
    steps_per_epoch: int
    eval_every: int
    warmup_steps: int
    peak: float
    decay: str

    @classmethod
    def of(
        cls,
        config: TrainConfig,
        steps_per_epoch: int,
        usual_epochs: int,
        fewest_steps: int,
        replicas: int = 1,
    ) -> "Schedule":
        if config.epochs:
            stretch = steps_per_epoch
            total = config.epochs * steps_per_epoch
        else:
            # On small data several epochs stand in for one, or training would end in its warm-up.
            repeats = math.ceil(fewest_steps / (usual_epochs * steps_per_epoch))
            stretch = repeats * steps_per_epoch
            total = config.max_steps or usual_epochs * stretch
        total = min(total, config.max_steps or total)
        if config.early_stopping and config.patience and total <= (config.patience + 1) * stretch:
            # The run would be over before its patience was.
            stretch = max(total // (2 * config.patience + 2), 1)
        scale = replicas ** _POWERS[config.scale_learning_rate]
        warmup = config.warmup_steps
        # A scaled rate is too high for the first steps (Goyal et al. 2017, arXiv 1706.02677).
        if warmup is None or (scale > 1 and not warmup):
            warmup = total // 20
        return cls(
            total_steps=total,
            steps_per_epoch=steps_per_epoch,
            eval_every=config.eval_every or stretch,
            warmup_steps=warmup,
            peak=config.peak_learning_rate * scale,
            decay=config.decay,
        )

    def learning_rate(self, step: int) -> float:
        """The rate for the step that follows `step` finished ones. It is never zero."""
        if step < self.warmup_steps:
            return self.peak * (step + 1) / self.warmup_steps
        done = (step - self.warmup_steps) / (self.total_steps - self.warmup_steps)
        left = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "none": 1.0}
        return self.peak * left[self.decay]
