"""Showing progress: a bar on a terminal, and plain lines in a log."""

import math
import sys
import time
from typing import Self

from tqdm import tqdm

from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import SECONDS_BETWEEN_LINES, logger, shows_bars
from tfgcnn.engine.training.schedule import Schedule


def scalars(metrics: Metrics) -> dict[str, float]:
    """The metrics that can be plotted."""
    return {name: value for name, value in metrics.items() if isinstance(value, float)}


def _figures(metrics: Metrics) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in scalars(metrics).items())


class Progress:
    def __init__(self, schedule: Schedule, first_step: int, unit: str) -> None:
        self._unit = unit
        self._schedule = schedule
        self._on_terminal = shows_bars()
        self._bar = tqdm(
            total=schedule.total_steps,
            initial=first_step,
            file=sys.stderr,
            disable=not self._on_terminal,
            leave=False,
            dynamic_ncols=True,
            smoothing=0.02,
            bar_format="{percentage:3.0f}%|{bar}| {n}/{total}, ETA {remaining}{postfix}",
        )
        # The ETA leaves out the first step, which traces.
        self._timed_from_step = first_step + 1
        self._timed_from = 0.0
        self._last_line = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def stepped(self) -> None:
        self._timed_from = self._timed_from or time.monotonic()
        self._bar.update()

    def trained(self, step: int, metrics: Metrics, speed: float | None) -> None:
        pace = f", {speed:,.0f} {self._unit}s/s" if speed else ""
        now = time.monotonic()
        if self._on_terminal:
            self._bar.set_postfix_str(f"loss {metrics['loss']:.4f}{pace}", refresh=False)
        elif now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = now
            each = (now - self._timed_from) / max(step - self._timed_from_step, 1)
            left = tqdm.format_interval(each * (self._schedule.total_steps - step))
            logger.info(f"{self._place(step)}: train {_figures(metrics)}{pace}, ETA {left}")

    def validated(self, step: int, metrics: Metrics, best: bool) -> None:
        logger.info(f"{self._place(step)}: valid {_figures(metrics)}{' (best)' if best else ''}")

    def _place(self, step: int) -> str:
        epoch = step / self._schedule.steps_per_epoch
        return f"Step {step}/{self._schedule.total_steps}, epoch {epoch:.1f}"
