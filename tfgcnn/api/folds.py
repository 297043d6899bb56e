"""Cross-validation: a run for each fold, and the mean and spread of their results."""

import collections
import contextlib
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from tfgcnn.api.pipeline import Read, teach
from tfgcnn.api.resume import remove_what_must_be_rewritten
from tfgcnn.base import tf_setup
from tfgcnn.base.log import logger
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.runs.record import read_record


def cross_validate(
    data: Read, stages: Callable[[Read, WorkerGroup], Iterator[Read]], group: WorkerGroup
) -> dict[str, Any]:
    """Trains or resumes each fold. Its held-out rows are its test data, and choose nothing."""
    data = data.without_test_data()
    config, folds = data.plan.config, data.plan.config.training.folds or 0
    results = []
    for number in range(1, folds + 1):
        logger.info(f"Fold {number} of {folds}.")
        folder = data.folder.fold(number)
        with folder.claimed() if group.is_chief else contextlib.nullcontext():
            earlier = read_record(folder) if folder.started else None
            if earlier and group.is_chief:
                remove_what_must_be_rewritten(folder, earlier, config)
            plan = data.plan._replace(earlier=earlier, fold=number)
            taught = teach(Read(folder, plan, data.splits), group)
            collections.deque(stages(taught, group), maxlen=0)
        tf_setup.give_back_memory()
        results.append(folder.read_metrics()["test"])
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
