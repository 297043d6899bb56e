"""Running a run's teacher, unless its folder shows that this has been done."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, logger
from tfgcnn.data.loading import NAMES, PATH_FLAGS, POOL, describe, with_absolute_paths
from tfgcnn.data.scanning import ScannedData, text_key
from tfgcnn.settings.config import Config
from tfgcnn.settings.data_flags import IN_MEMORY
from tfgcnn.teacher import hub, inputs, model_labels, process
from tfgcnn.teacher.augmentation import augmented
from tfgcnn.teacher.cache import digest_of
from tfgcnn.teacher.job import EmbeddingJob, Job, Labelled, TeacherFolder

Scanned = Mapping[str, ScannedData]

_SPLIT_NAMES = {"train": "training", "valid": "validation", "test": "test"}


def is_complete(
    folder: TeacherFolder, config: Config, splits: Scanned, earlier: Config | None
) -> bool:
    """Before the run has started, clears away what a teacher began with other inputs."""
    flags, name = config.flat(), str(config.teacher.teacher)
    for flag in PATH_FLAGS:
        if flags[flag] and Path(flags[flag]).resolve().is_relative_to(folder.path.resolve()):
            raise UserError(
                f"The teacher may rewrite {flags[flag]}.", f"Give {arg(flag)} a copy of it."
            )
    if not earlier and folder.inputs.is_file() and not _began_alike(folder, config, splits):
        logger.info("The data, the flags or the model have changed, so the teacher starts again.")
        folder.clear()
    if not (folder.facts.is_file() and folder.texts.is_file()):
        return False
    facts = files.read_json(folder.facts)
    moved = earlier and name != earlier.teacher.teacher
    if moved and digest_of(hub.folder_of(name)) != facts["digest"]:
        raise UserError(
            f"Cannot resume with {arg('teacher')}={name}: it is not the run's teacher.",
            f"Give that, or drop {arg('resume', True)} and train in a new {arg('run_dir')}.",
        )
    return folder.targets.is_file() or not facts["unlabelled_rows"]


def run_teacher(
    folder: TeacherFolder,
    model: Path,
    config: Config,
    splits: Scanned,
    rows: Mapping[str, Labelled],
    labels: list[str],
) -> None:
    """`rows` are the real ones of each split, and `model` is the folder of the teacher's files."""
    name, train = str(config.teacher.teacher), rows["train"]
    held_out = {split: own for split, own in rows.items() if split != "train"}
    digest = digest_of(model)
    files.write_json(folder.inputs, {**_inputs(config, splits), "digest": digest})
    try:
        job = Job(
            name=name,
            model=model,
            digest=digest,
            folder=folder,
            target_type=config.target_type,
            labels=labels,
            train=train if config.has_labelled_rows else train.take(np.arange(0)),
            held_out=held_out,
            descriptions=inputs.descriptions(splits.get(NAMES), labels),
            starts=_write_texts(folder, config, splits, rows),
            augmented=POOL not in splits,
            tune=config.teacher.tune_teacher,
            seed=config.training.seed,
            device=config.devices.device,
            precision=config.devices.precision,
            cache=cache_for(folder.work, config),
        )
        facts = process.run(job)
    except UserError:
        if not folder.work.exists():  # There is nothing to go on from.
            folder.clear()
        raise
    if facts["unlabelled_rows"]:
        model_labels.write_table(folder, labels, config.target_type, name)
    checks = {"digest": job.digest, "test_data": describe(splits).get("test")}
    files.write_json(folder.facts, {"name": name, **facts, **checks})
    files.discard(folder.work)


def sentence_vectors(texts: list[str], config: Config) -> np.ndarray:
    """Those of the frozen --teacher."""
    hub.require_extra()
    model, devices = hub.folder_of(name := str(config.teacher.teacher)), config.devices
    with files.scratch() as scratch:
        output, cache = Path(scratch, "vectors.npy"), cache_for(Path(scratch), config)
        about = name, model, digest_of(model), devices.device, devices.precision, cache
        process.run(EmbeddingJob(*about, texts, output))
        return np.load(output)


def _write_texts(
    folder: TeacherFolder, config: Config, splits: Scanned, rows: Mapping[str, Labelled]
) -> np.ndarray:
    known = {
        text_key(text): shown
        for split, shown in _SPLIT_NAMES.items()
        if split in rows and (split != "train" or (config.has_labelled_rows and POOL in splits))
        for text in rows[split].texts
    }
    if POOL in splits:
        starts, kind = folder.write_texts(inputs.fresh_texts(splits[POOL], known)), ""
    else:
        copies = augmented(rows["train"].texts, config.training.seed)
        starts = folder.write_texts(text for text in copies if text_key(text) not in known)
        kind = f", altered from the training texts. {arg('unlabelled_data')} gives it real ones"
    if not len(starts):
        raise UserError(
            "The training texts are all held out too.", f"Give {arg('unlabelled_data')} others."
        )
    logger.info(f"The teacher will label {counted(len(starts), 'text')}{kind}.")
    return starts


def _began_alike(folder: TeacherFolder, config: Config, splits: Scanned) -> bool:
    """A model is known by its files: a branch on the hub moves, and a commit has many names."""
    begun = files.read_json(folder.inputs)
    if any(begun.get(name) != now for name, now in _inputs(config, splits).items()):
        return False
    if "digest" not in begun:  # Release 0.2.0 stored only the name.
        return begun["teacher"] == with_absolute_paths(config.flat())["teacher"]
    with tf_setup.hushed(logger):  # Starting the teacher will announce the model.
        model = hub.folder_of(str(config.teacher.teacher))
    return begun["digest"] == digest_of(model)


def _inputs(config: Config, splits: Scanned) -> dict[str, Any]:
    flags = config.flat()
    names = "tune_teacher", "target", "seed", "valid_fraction", "folds"
    return {**{name: flags[name] for name in names}, **describe(splits)}


def cache_for(scratch: Path, config: Config) -> Path:
    """Rows in memory leave nothing in the user's cache."""
    if IN_MEMORY not in config.flat().values():
        with contextlib.suppress(RuntimeError):
            return files.cache_folder() / "sentence-vectors"
    return scratch
