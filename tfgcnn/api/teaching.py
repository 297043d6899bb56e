"""The stage that has a teacher label texts, and adds them to the run's data as `taught`."""

from __future__ import annotations

import itertools
import time
from typing import TYPE_CHECKING, Any, cast

from tfgcnn.api.inherit import student_config
from tfgcnn.api.request import Plan
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import counted, logger
from tfgcnn.data.loading import NAMES, POOL, TAUGHT, Splits, describe
from tfgcnn.data.vectors import open_vectors
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.inference.targets import target_class
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.settings.config import Config, from_flat, refuse_idle_flags
from tfgcnn.settings.data_flags import VALID_FRACTION
from tfgcnn.teacher import hub, inputs, model_labels
from tfgcnn.teacher.job import TIMED_TEXTS, TeacherFolder
from tfgcnn.teacher.run import Scanned, is_complete, run_teacher

if TYPE_CHECKING:
    from tfgcnn.tasks.rows import Part

# With fewer labelled rows, they are all worth more to the teacher than a tenth is as validation.
_FEWEST_TO_CUT, _FEWEST_A_LABEL = 1000, 20


def teach(folder: RunFolder, plan: Plan, given: Splits, group: WorkerGroup) -> tuple[Plan, Splits]:
    """A new run's plan gets the student's defaults, unless the teacher proves of no help."""
    splits = cast(Scanned, {name: data for name, data in given.items() if name != TAUGHT})
    labels = inputs.all_labels(splits["train"], splits.get(NAMES))
    is_new, own = not (plan.earlier or plan.fold), TeacherFolder(folder.teacher)
    plan = untaught = plan._replace(config=_with_teacher_named(plan, splits))
    if is_new:
        plan = _without_small_cut(plan, splits, len(labels))
    config, earlier = plan.config, plan.earlier.config if plan.earlier else None
    if not group.from_chief(lambda: is_complete(own, config, splits, earlier)):
        parts = _cut(config, splits, plan.fold, group)
        group.from_chief(lambda: _label(own, config, splits, parts, labels))
    helped = files.read_json(files.looked_up(own.facts))["unlabelled_rows"]
    if not helped and config.model.tune_embeddings:  # Or else it needs the teacher's vectors.
        return untaught, splits
    if helped:
        splits = {**splits, TAUGHT: model_labels.joined(splits["train"], own, labels)}
    if plan.earlier and plan.earlier.data.get(TAUGHT) != describe(splits).get(TAUGHT):
        raise UserError(
            f"Cannot resume: the labels in {own.path} are not those that the run trained on.",
            f"Restore that folder from a copy, or drop {arg('resume', True)} and train in a new "
            f"{arg('run_dir')}.",
        )
    if not (config.has_labelled_rows or splits.keys() & {"valid", "test"}):
        logger.warning("With no labelled rows, the accuracy is unknown without --test_data.")
    elif config.has_labelled_rows and config.data.valid_fraction == 0 and plan is not untaught:
        logger.warning(
            f"Only {counted(splits['train'].size, 'labelled row')}: too few to hold any out, so "
            "the run has --valid_fraction=0, and the model is not validated or calibrated."
        )
    return plan._replace(
        config=student_config(config, plan.typed or [])
    ) if is_new else plan, splits


def side_by_side(folder: RunFolder, splits: Splits, student: OpenedModel) -> Metrics:
    """The `teacher` part of metrics.json. Both are timed on the same texts."""
    own = TeacherFolder(folder.teacher)
    facts = files.read_json(own.facts)
    del facts["digest"]
    if facts.pop("test_data") != describe(splits).get("test"):
        facts["test"] = None  # The test data is free to change on a resume.
    texts = [(text,) for text in itertools.islice(own.read_texts(), TIMED_TEXTS)]
    student.predict(texts)
    started = time.perf_counter()
    student.predict(texts)
    speed, exported = len(texts) / (time.perf_counter() - started), read_record(folder).exported
    # A run that missed its precision has no export, so its weights stand in for one.
    place = folder.export / str(exported["version"]) if exported else folder.checkpoints
    saved = place.rglob("*" if exported else "best.npz")
    size = sum(path.stat().st_size for path in saved if path.is_file())
    return {**facts, "student": {"bytes": size, "texts_per_second": speed}}


def _with_teacher_named(plan: Plan, splits: Scanned) -> Config:
    """On a resume, --teacher may only say where the same teacher now lies."""
    config, name = plan.config, plan.config.teacher.teacher
    if name is None:
        rows = splits["train"] if config.has_labelled_rows else None
        texts = inputs.sample_of(rows, splits.get(POOL))
        return _changed(config, teacher=hub.default_teacher(texts))
    if plan.earlier and config.model.embeddings == plan.earlier.config.teacher.teacher:
        return _changed(config, embeddings=name)
    return config


def _without_small_cut(plan: Plan, splits: Scanned, labels: int) -> Plan:
    """Several labels keep their validation rows, which tune their thresholds."""
    config, typed = plan.config, plan.typed or []
    if "valid" in splits or "valid_fraction" in typed or target_class(config.target_type).several:
        return plan
    if splits["train"].size >= max(_FEWEST_TO_CUT, _FEWEST_A_LABEL * labels):
        return plan
    try:
        refuse_idle_flags(dict.fromkeys(typed), uncut := _changed(config, valid_fraction=0))
    except UserError:  # A flag needs validation. So will the command that repeats the run.
        config = _changed(config, valid_fraction=VALID_FRACTION)
        return plan._replace(config=config, typed=sorted([*typed, "valid_fraction"]))
    return plan._replace(config=uncut)


def _cut(config: Config, splits: Scanned, fold: int | None, group: WorkerGroup) -> dict[str, Part]:
    """The student's own splits, so that the teacher learns from none of its held-out rows."""
    tf_setup.load_tensorflow()
    from tfgcnn.engine.training.devices import configure_devices
    from tfgcnn.tasks.rows import prepare

    if group is ALONE:
        configure_devices(config.devices)
    with tf_setup.hushed(logger):
        return prepare(splits, config, fold, group=group).parts


def _label(
    own: TeacherFolder, config: Config, splits: Scanned, parts: dict[str, Part], labels: list[str]
) -> None:
    """First checks that the student can read the teacher's token vectors."""
    from tfgcnn.tasks.classify.features.pretrained import require_same_case

    hub.require_extra()
    model = hub.folder_of(str(config.teacher.teacher))
    if config.model.embeddings in (None, config.teacher.teacher):
        require_same_case(open_vectors(str(model)), parts["train"].store.words, config.text.tokens)
    rows = {split: inputs.labelled(part.data, part.rows, labels) for split, part in parts.items()}
    run_teacher(own, model, config, splits, rows, labels)


def _changed(config: Config, **flags: Any) -> Config:
    return from_flat({**config.flat(), **flags})
