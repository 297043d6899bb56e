"""Cross-validation: a run for each fold, and the mean and spread of their results."""

import contextlib
import dataclasses
import statistics
from collections.abc import Callable
from typing import Any

from tfgcnn.api.plan import Plan
from tfgcnn.api.run import Run
from tfgcnn.base.log import logger
from tfgcnn.data.loading import Splits
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record


def cross_validate(
    folder: RunFolder, plan: Plan, splits: Splits, train: Callable[..., Run], group: WorkerGroup
) -> dict[str, Any]:
    """Trains or resumes each fold. Its held-out rows are its test data, and choose nothing."""
    config, folds = plan.config, plan.config.training.folds or 0
    config = dataclasses.replace(config, data=dataclasses.replace(config.data, test_data=None))
    shared = {split: data for split, data in splits.items() if split != "test"}
    results = []
    for number in range(1, folds + 1):
        logger.info(f"Fold {number} of {folds}.")
        fold_folder = folder.fold(number)
        with fold_folder.claimed() if group.is_chief else contextlib.nullcontext():
            earlier = read_record(fold_folder) if fold_folder.started else None
            run = train(fold_folder, Plan(config, earlier, plan.typed, number), shared, group)
        assert run.metrics is not None
        results.append(run.metrics["test"])
    figures = {
        name: [result[name] for result in results]
        for name, value in results[0].items()
        if isinstance(value, float) and all(result[name] is not None for result in results)
    }
    return {
        "count": folds,
        "mean": {name: statistics.fmean(values) for name, values in figures.items()},
        "std": {name: statistics.stdev(values) for name, values in figures.items()},
        "each": [{name: result[name] for name in ("count", *figures)} for result in results],
    }
