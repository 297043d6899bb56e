"""--target_precision and --reject_label: choosing a model's thresholds on held-out rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import Metrics, precision_sentence
from tfgcnn.base.log import logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.engine.opened import OpenedModel, in_batches
from tfgcnn.inference.targets import target_class
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import Config
from tfgcnn.settings.task_flags import with_threshold, without_precision

if TYPE_CHECKING:
    from tfgcnn.review.thresholds import Choice
    from tfgcnn.tasks.classify.cascade import Cascade
    from tfgcnn.tasks.classify.task import Labelled
    from tfgcnn.tasks.classify.trained import TrainedClassifier


def taken_from(settings: dict[str, Any]) -> tuple[float | None, bool]:
    """Removes and returns --target_precision and --per_label."""
    target, per_label = settings.pop("target_precision", None), settings.pop("per_label", False)
    if target and "threshold" in settings:
        raise UserError(f"{arg('target_precision')} does not apply to {with_threshold()}.")
    if per_label and not target:
        raise UserError(f"{arg('per_label', True)} does not apply to {without_precision()}.")
    return target, per_label


def after_training(model: "TrainedClassifier", valid: "Labelled | None") -> Metrics:
    """Gives the model the thresholds that its flags ask for. Returns fields for metrics.json."""
    asked = model.record.config.target
    if not (asked.target_precision or asked.reject_label):
        return {}
    if valid is None:
        logger.warning("With no validation rows, no threshold was chosen.")
        return {}
    own = Thresholds(asked.threshold)
    choice = chosen(model, valid, own, asked.target_precision, asked.per_label, asked.reject_label)
    if choice.note:
        logger.warning(choice.note)
    if choice.thresholds:
        model.keep_thresholds(choice.thresholds)
    return {"target_precision": choice.figures} if asked.target_precision else {}


def misses_precision(config: Config, metrics: Metrics) -> bool:
    """Whether training found no threshold for its --target_precision. Takes metrics.json."""
    reached = metrics.get("target_precision", {}).get("coverage") is not None
    return bool(config.target.target_precision) and not reached


def require_precision(config: Config, folder: RunFolder) -> None:
    """Such a run would answer every text, so it is not exported until its user has chosen."""
    if not (config.target.target_precision and folder.finished):
        return
    if not misses_precision(config, metrics := folder.read_metrics()):
        return
    target, found = config.target.target_precision, metrics.get("target_precision")
    why = precision_sentence(found) if found else "It had no validation rows to choose on."
    more_rows = f"{arg('target_precision')}={target:g} and more rows as {arg('valid_data')}"
    best = found and found.get("within_reach")
    lower = f"{arg('target_precision')}={best:g}; with " if best else ""
    raise UserError(
        f"The run in {folder.path} is kept, but it has no threshold and no export.",
        f"{why} Run export {arg('run_dir')}={folder.path} with {lower}{more_rows}; or with "
        f"{arg('threshold')}=0 to answer every text.",
    )


def chosen(
    model: "TrainedClassifier",
    valid: "Labelled",
    own: Thresholds,
    target: float | None,
    per_label: bool,
    reject_label: str | None,
    cascade: "Cascade | None" = None,
) -> "Choice":
    """Changes the model's `own` thresholds as far as is asked, on the batches `valid`."""
    from tfgcnn.review.thresholds import Answers, Choice, against_out_of_scope, for_precision

    probabilities, targets = model.held_out_answers(valid, cascade)
    if reject_label:
        own = own._replace(scope=against_out_of_scope(probabilities, targets))
        logger.info(f"A text with a scope score under {own.scope:g} gets no answer.")
    if not target:
        return Choice(own, {})
    several = target_class(model.record.config.target_type).several
    answers = Answers.of(probabilities, targets, several, own.scope)
    choice = for_precision(answers, len(targets), model.record.labels, target, per_label)
    if choice.thresholds:
        return choice._replace(thresholds=choice.thresholds._replace(scope=own.scope))
    return choice._replace(thresholds=own if reject_label else None)


def for_evaluate(
    model: OpenedModel, data: ScannedData, target: float, per_label: bool
) -> Mapping[str, Any]:
    """The model may be an export."""
    from tfgcnn.review.labels import label_matrix
    from tfgcnn.review.thresholds import Answers, for_precision

    predictor, several, parts = model.predictor, model.predictor.target.several, []
    labels, size = predictor.metadata.labels, predictor.batch_size
    places = np.arange(data.size)
    if not model.is_export:  # An export does not know its training rows.
        from tfgcnn.export.validation import untrained_rows

        if not len(places := untrained_rows(model, data)):
            raise UserError(
                f"{arg('target_precision')} needs rows that the run did not train on, and "
                f"{data.name} has none.",
                "Give other rows.",
            )
    for number, rows in enumerate(in_batches(data.rows_at(places.tolist()), size)):
        probabilities = predictor.probabilities([row.texts for row in rows])
        targets = label_matrix(rows, labels, several).toarray()
        part = Answers.of(probabilities, targets, several, predictor.metadata.scope_threshold)
        parts.append(part._replace(rows=part.rows + number * size))
    answers = Answers(*map(np.concatenate, zip(*parts, strict=True)))
    choice = for_precision(answers, len(places), labels, target, per_label)
    if choice.note:
        logger.warning(choice.note)
    return choice.figures
