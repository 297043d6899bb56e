"""Training a student's command again without its teacher, to see what the teacher bought."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfgcnn.api.inherit import new_config
from tfgcnn.api.pipeline import Calibrated, Fits, Read, choose_start
from tfgcnn.api.request import Plan
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import Metrics, main_metric
from tfgcnn.base.log import logger
from tfgcnn.data.loading import SPLIT_FLAGS, TAUGHT
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.teacher_flags import TeacherConfig

# The teacher's own, those that only its vectors give a meaning, and those that train again.
_LEFT_OUT = {*TeacherConfig.options(), "tune_embeddings", "extra_words", "folds", "tune_seconds"}


def without_teacher(
    data: Read, student: Fits, train: Callable[[Read], tuple[Fits, Calibrated]]
) -> Metrics | None:
    """The main figure on each of the student's held-out splits, or None if there are none."""
    plan, judged = data.plan, student.first.setup.batches.keys() - {"train"}
    if plan.fold or not (TAUGHT in data.splits and judged and plan.config.has_labelled_rows):
        return None
    logger.info("Training once more without the teacher, to compare.")
    flags = plan.config.flat()
    typed = {name: flags[name] for name in plan.typed or () if name not in _LEFT_OUT}
    splits: Any = {split: rows for split, rows in data.splits.items() if split in SPLIT_FLAGS}
    try:
        with files.scratch() as scratch, tf_setup.hushed(logger):
            alone = Plan(new_config(typed), plan.in_memory, None, sorted(typed))
            fits, calibrated = train(choose_start(Read(RunFolder(Path(scratch)), alone, splits)))
    except UserError as error:  # Such as too few words, where the student has the teacher's texts.
        logger.info(f"No model can be trained without it: {error.reason}.")
        return None
    models = {
        "valid": (calibrated.first_model, fits.first),
        "test": (calibrated.model, fits.second or fits.first),
    }
    found = {}
    for split, (model, fit) in models.items():
        if split in judged and split in fit.setup.batches:
            metrics = model.measure(fit.setup.batches[split])
            found[split] = {name: metrics[name] for name in (main_metric(metrics), "count")}
    return found
