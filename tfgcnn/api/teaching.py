"""The stage that has a teacher label texts, and adds them to the run's data as `taught`."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tfgcnn.api.inherit import student_config
from tfgcnn.api.request import Plan
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import counted, logger
from tfgcnn.data.loading import NAMES, POOL, TAUGHT, Splits, describe, with_absolute_paths
from tfgcnn.data.scanning import ScannedData, text_key
from tfgcnn.data.vectors import open_vectors
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.settings.config import Config, from_flat, refuse_idle_flags
from tfgcnn.settings.data_flags import IN_MEMORY
from tfgcnn.teacher import hub, inputs, model_labels, process
from tfgcnn.teacher.augmentation import augmented
from tfgcnn.teacher.cache import digest_of
from tfgcnn.teacher.job import TIMED_TEXTS, Job, TeacherFolder

if TYPE_CHECKING:
    from tfgcnn.engine.text.prepare import Part

Scanned = Mapping[str, ScannedData]

# With fewer labelled rows, they are all worth more to the teacher than a tenth is as validation.
_FEWEST_TO_CUT, _FEWEST_A_LABEL = 1000, 20
_SPLIT_NAMES = {"train": "training", "valid": "validation", "test": "test"}


def teach(folder: RunFolder, plan: Plan, given: Splits, group: WorkerGroup) -> tuple[Plan, Splits]:
    """A new run's plan gets the student's defaults, unless the teacher proves of no help."""
    splits = cast(Scanned, {name: data for name, data in given.items() if name != TAUGHT})
    labels, is_new = inputs.all_labels(splits["train"], splits.get(NAMES)), not plan.earlier
    plain = config = _with_teacher_named(plan, splits)
    if is_new and not plan.fold:
        config = _without_small_cut(config, plan.typed or [], splits, len(labels))
    own = TeacherFolder(folder.teacher)
    if not group.from_chief(lambda: _is_complete(own, plan, config, splits)):
        parts = _cut(config, splits, plan.fold, group)
        group.from_chief(lambda: _run_teacher(own, config, splits, parts, labels))
    if not files.read_json(files.looked_up(own.facts))["unlabelled_rows"]:
        if len(labels) > len(splits["train"].label_counts):
            logger.warning("Without the teacher, the labels that have no rows are left out.")
        return plan._replace(config=plain), splits
    splits = {**splits, TAUGHT: model_labels.joined(splits["train"], own, labels)}
    if plan.earlier and plan.earlier.data.get(TAUGHT) != describe(splits)[TAUGHT]:
        raise UserError(
            f"Cannot resume: the labels in {own.path} are not those that the run trained on. "
            "Restore that folder from a copy, or drop --resume and train in a new --run_dir."
        )
    if not (config.has_labelled_rows or splits.keys() & {"valid", "test"}):
        logger.warning(
            "There are no labelled rows, so the accuracy is unknown without --test_data."
        )
    if is_new and not plan.fold:
        config = student_config(config, plan.typed or [])
    return plan._replace(config=config), splits


def side_by_side(folder: RunFolder, splits: Splits, student: Any) -> Metrics:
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
    assert exported
    saved = (folder.export / str(exported["version"])).rglob("*")
    size = sum(path.stat().st_size for path in saved if path.is_file())
    return {**facts, "student": {"bytes": size, "texts_per_second": speed}}


def _with_teacher_named(plan: Plan, splits: Scanned) -> Config:
    """On a resume, --teacher may only say where the same teacher now lies."""
    config, name = plan.config, plan.config.teacher.teacher
    if name is None:
        rows = splits["train"] if config.has_labelled_rows else None
        return _changed(
            config, teacher=hub.default_teacher(inputs.sample_of(rows, splits.get(POOL)))
        )
    if plan.earlier and config.model.embeddings == plan.earlier.config.teacher.teacher:
        return _changed(config, embeddings=name)
    return config


def _without_small_cut(config: Config, typed: list[str], splits: Scanned, labels: int) -> Config:
    """Several labels keep their validation rows, which tune their thresholds."""
    rows = splits["train"].size
    if "valid" in splits or "valid_fraction" in typed or config.target_type == "multi_label":
        return config
    if rows >= max(_FEWEST_TO_CUT, _FEWEST_A_LABEL * labels):
        return config
    uncut = _changed(config, valid_fraction=0)
    try:
        refuse_idle_flags(dict.fromkeys(typed), uncut)
    except UserError:  # Such as --monitor, which asks for validation.
        return config
    if config.has_labelled_rows:
        logger.warning(
            f"{counted(rows, 'labelled row')} are too few to hold any out, so the model is not "
            "validated or calibrated. --valid_data or --valid_fraction would do that."
        )
    return uncut


def _is_complete(own: TeacherFolder, plan: Plan, config: Config, splits: Scanned) -> bool:
    """Clears away what a teacher began with other inputs."""
    name = str(config.teacher.teacher)
    if not (plan.earlier or _inputs(config, splits) == _stored_inputs(own)):
        files.discard(own.path)
    if not (own.facts.is_file() and own.texts.is_file()):
        return False
    moved = plan.earlier and name != plan.earlier.config.teacher.teacher
    if moved and digest_of(hub.folder_of(name)) != files.read_json(own.facts)["digest"]:
        raise UserError(
            f"Cannot resume with --teacher={name}: it is not the run's teacher. Give that, or "
            "drop --resume and train in a new --run_dir."
        )
    return True


def _inputs(config: Config, splits: Scanned) -> dict[str, Any]:
    flags = with_absolute_paths(config.flat())
    names = "teacher", "tune_teacher", "target", "seed", "valid_fraction", "folds"
    return {**{name: flags[name] for name in names}, **describe(splits)}


def _stored_inputs(own: TeacherFolder) -> dict[str, Any] | None:
    return files.read_json(own.inputs) if own.inputs.is_file() else None


def _cut(config: Config, splits: Scanned, fold: int | None, group: WorkerGroup) -> dict[str, Part]:
    """The student's own splits, so that the teacher learns from none of its held-out rows."""
    tf_setup.load_tensorflow()
    from tfgcnn.engine.text.prepare import prepare
    from tfgcnn.engine.training.devices import configure_devices

    if group is ALONE:
        configure_devices(config.devices)
    with tf_setup.hushed(logger):
        return prepare(splits, config, fold, group=group).parts


def _run_teacher(
    own: TeacherFolder,
    config: Config,
    splits: Scanned,
    parts: Mapping[str, Part],
    labels: list[str],
) -> None:
    name, seed = str(config.teacher.teacher), config.training.seed
    hub.require_extra()
    model = hub.folder_of(name)
    if not config.model.embeddings:
        open_vectors(str(model))  # The student will need them, so a fault is best found now.
    rows = {split: inputs.labelled(x.data, x.rows, labels) for split, x in parts.items()}
    train = rows.pop("train")
    known = {
        key: shown
        for split, shown in _SPLIT_NAMES.items()
        if split in parts and (split != "train" or config.has_labelled_rows)
        for key in parts[split].store.keys[parts[split].rows].tolist()
    }
    copies = (
        text
        for text in augmented(train.texts, seed)
        if known.get(text_key(text)) not in ("validation", "test")
    )
    files.write_json(own.inputs, _inputs(config, splits))
    try:
        starts = own.write_texts(
            inputs.fresh_texts(splits[POOL], known) if POOL in splits else copies
        )
        what = (
            ""
            if POOL in splits
            else ", altered from the training texts. --unlabelled_data gives it real ones"
        )
        logger.info(f"The teacher will label {counted(len(starts), 'text')}{what}.")
        job = Job(
            name=name,
            model=model,
            digest=digest_of(model),
            folder=own,
            target_type=config.target_type,
            labels=labels,
            train=train if config.has_labelled_rows else train.take(np.arange(0)),
            held_out=rows,
            descriptions=inputs.descriptions(splits.get(NAMES), labels),
            starts=starts,
            augmented=POOL not in splits,
            tune=config.teacher.tune_teacher,
            seed=seed,
            device=config.devices.device,
            precision=config.devices.precision,
            cache=_cache(own, config),
        )
        facts = process.run(job)
    except UserError:
        if not own.work.exists():
            files.discard(own.path)
        raise
    if facts["unlabelled_rows"]:
        model_labels.write_table(own, labels, config.target_type, name)
    checks = {"digest": job.digest, "test_data": describe(splits).get("test")}
    files.write_json(own.facts, {"name": name, **facts, **checks})
    files.discard(own.work)


def _cache(own: TeacherFolder, config: Config) -> Path:
    """Rows in memory leave nothing in the user's cache."""
    if IN_MEMORY not in config.flat().values():
        with contextlib.suppress(RuntimeError):
            return files.cache_folder() / "sentence-vectors"
    return own.work


def _changed(config: Config, **flags: Any) -> Config:
    return from_flat({**config.flat(), **flags})
