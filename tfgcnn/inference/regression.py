"""How near the answers are to numeric targets."""

import math

import numpy as np

from ..base import intervals
from ..base.formatting import Metrics

_LEAST_SPREAD = 1e-5  # Answers that differ by less may differ only by rounding.


def metrics(answers: np.ndarray, targets: np.ndarray, spread: float) -> Metrics:
    """`spread` is the training targets' standard deviation. The loss is in units of its square."""
    varied = np.ptp(targets) and answers.std() > _LEAST_SPREAD * spread
    return {
        "count": len(answers),
        "loss": float(np.square((answers - targets) / spread).mean()),
        "pearson": float(np.corrcoef(answers, targets)[0, 1]) if varied else None,
        "rmse": math.sqrt(np.square(answers - targets).mean()),
        "interval": intervals.of_root_mean(np.square(answers - targets)),
        "mae": float(np.abs(answers - targets).mean()),
    }
