"""Cross-validation: a run for each fold, the mean and spread of their results, and an audit."""

import contextlib
import statistics
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tfgcnn.api.audit import OutOfFold, writing
from tfgcnn.api.pipeline import Fits, Read, teach
from tfgcnn.api.resume import remove_what_must_be_rewritten
from tfgcnn.base import tf_setup
from tfgcnn.base.log import logger
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.runs.record import read_record

if TYPE_CHECKING:
    from tfgcnn.review.audit import Audit


def cross_validate(
    data: Read,
    train_fold: Callable[[Read, WorkerGroup], tuple[Fits, OpenedModel | None]],
    group: WorkerGroup,
) -> tuple[dict[str, Any], "Audit | None"]:
    """Trains or resumes each fold. Its held-out rows are its test data, and choose nothing.

    Only the chief gets the audit.
    """
    data = data.without_test_data()
    config, folds = data.plan.config, data.plan.config.training.folds or 0
    train: Any = data.splits["train"]
    results, answers = [], OutOfFold(train) if group.is_chief else None
    for number in range(1, folds + 1):
        logger.info(f"Fold {number} of {folds}.")
        folder = data.folder.fold(number)
        with folder.claimed() if group.is_chief else contextlib.nullcontext():
            earlier = read_record(folder) if folder.started else None
            if earlier and group.is_chief:
                remove_what_must_be_rewritten(folder, earlier, config)
            plan = data.plan._replace(earlier=earlier, fold=number)
            taught = teach(Read(folder, plan, data.splits), group)
            _collect(*train_fold(taught, group), answers)
        tf_setup.give_back_memory()
        results.append(folder.read_metrics()["test"])
    if audit := answers.audit() if answers else None:
        with writing(train, str(data.folder.out_of_fold)) as write:
            write(audit)
    return _summary(results), audit


def _collect(fits: Fits, model: OpenedModel | None, answers: OutOfFold | None) -> None:
    if model and answers:
        held_out: Any = fits.first.setup.batches["test"]
        answers.add(model, held_out.examples.in_scope().rows)


def _summary(results: list[dict[str, Any]]) -> dict[str, Any]:
    figures = {
        name: [result[name] for result in results]
        for name, value in results[0].items()
        if isinstance(value, float) and all(result.get(name) is not None for result in results)
    }
    return {
        "count": len(results),
        "mean": {name: statistics.fmean(values) for name, values in figures.items()},
        "std": {name: statistics.stdev(values) for name, values in figures.items()},
        "each": [{name: result[name] for name in ("count", *figures)} for result in results],
    }
