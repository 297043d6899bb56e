"""What may and may not change when a run is resumed."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, logger
from tfgcnn.data.input.shards import is_there
from tfgcnn.data.loading import (
    DATA_FLAGS,
    NAMES,
    PATH_FLAGS,
    POOL,
    START_FLAGS,
    Splits,
    describe,
    is_name,
)
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.config import OPTIONS, Config, from_flat, parse_flag, refuse_idle_flags
from tfgcnn.settings.data_flags import TWO_FILES
from tfgcnn.settings.options import as_typed


def resumed_config(stored: Config, typed: Mapping[str, Any]) -> Config:
    """Lays the typed flags over the run's own, announcing or refusing each change."""
    before = stored.flat()
    wanted = {name: parse_flag(name, value) for name, value in typed.items()}
    changes = {
        name: f"{arg(name)} from {as_typed(before[name])} to {as_typed(value)}"
        for name, value in wanted.items()
        if value != before[name] and not _only_moved(name, before[name], value)
    }
    if refused := [x for name, x in changes.items() if OPTIONS[name].on_resume != "adjustable"]:
        raise UserError(
            f"Cannot resume with a change of {', and of '.join(refused)}.",
            f"Leave such flags out, {_way_out()}",
        )
    config = from_flat(overlaid(before, wanted))
    refuse_idle_flags(typed, config)
    for change in changes.values():
        logger.info(f"Changing {change}.")
    return config


def overlaid(earlier: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Also drops the earlier flags whose place a typed one takes."""
    two_files = [name for names in TWO_FILES for name in names]
    rivals = {"train_data": two_files, "workers": ["replicas"], "replicas": ["workers"]}
    rivals |= {name: ["train_data"] for name in two_files}
    dropped = {rival for name in typed for rival in rivals.get(name, ())}
    return {**{name: x for name, x in earlier.items() if name not in dropped}, **typed}


def _only_moved(name: str, before: Any, now: Any) -> bool:
    """Whether a new value only says where something now lies. Its content is compared later."""
    rule, nowhere = OPTIONS[name].on_resume, (None, *OPTIONS[name].keywords)
    return rule == "rows" or (rule == "weights" and before not in nowhere and now not in nowhere)


def check_same_start(record: RunRecord, config: Config, checksum: int | None) -> None:
    if checksum != record.start:
        flag = "embeddings" if config.model.embeddings else "init_from"
        raise UserError(
            f"Cannot resume with {arg(flag)}={getattr(config.model, flag)}: its weights are not "
            "those that the run started from.",
            f"Give the run's own, {_way_out()}",
        )


def check_same_data(record: RunRecord, splits: Splits) -> None:
    """The test data is free to change: no weight depends on it."""
    now = describe(splits)
    kinds = {NAMES: "list of labels", POOL: "unlabelled data", "train": "training data"}
    for split, kind in {**kinds, "valid": "validation data"}.items():
        if now.get(split) == record.data.get(split):
            continue
        if split not in record.data:
            change = f"the run had no {arg(DATA_FLAGS[split])}"
        else:
            rows, before = now[split]["rows"], record.data[split]["rows"]
            how = (
                "its content or order differs"
                if rows == before
                else f"it has {counted(rows, 'row')}, and the run had {before:,}"
            )
            change = f"the {kind} ({arg(DATA_FLAGS[split])}) has changed: {how}"
        raise UserError(
            f"Cannot resume on {splits[split].name}: {change}.",
            f"Give the run's own data, {_way_out()}",
        )


def needs_no_data(
    folder: RunFolder, earlier: RunRecord, config: Config, in_memory: Mapping[str, Any]
) -> bool:
    """Whether the run has nothing left to train, and some of what it was trained from is gone."""
    before, settings = earlier.config, config.flat()
    trains_alike = (
        dataclasses.replace(config, devices=before.devices, report=before.report) == before
    )
    settings["init_from"] = config.model.earlier_run
    sources = (settings[flag] for flag in (*START_FLAGS, *(() if in_memory else PATH_FLAGS)))
    return folder.finished and trains_alike and any(map(_is_gone, sources))


def without_lost_test_data(
    earlier: RunRecord, config: Config, in_memory: Mapping[str, Any]
) -> Config:
    path = config.data.test_data
    if path != earlier.config.data.test_data or "test_data" in in_memory or not _is_gone(path):
        return config
    logger.warning(f"Continuing without the run's test data, {path}, which is gone.")
    return dataclasses.replace(config, data=dataclasses.replace(config.data, test_data=None))


def _is_gone(path: str | None) -> bool:
    return path is not None and not (is_name(path) or is_there(path))


def resumed_record(
    earlier: RunRecord, record: RunRecord, trains_on: bool, finished: bool
) -> RunRecord:
    """Keeps what still holds of the `earlier` one: if nothing will train, its flags too."""
    kept: dict[str, Any] = {"exported": earlier.exported}
    if not trains_on:
        kept.update(mix=earlier.mix, thresholds=earlier.thresholds, refitted=earlier.refitted)
        kept.update(cascade=earlier.cascade, abstention=earlier.abstention)
        kept.update(network_graph=earlier.network_graph, length_factors=earlier.length_factors)
        kept.update(drift=earlier.drift, neural_cache=earlier.neural_cache)
    if finished and not trains_on:
        now = record.config
        trained_with = dataclasses.replace(earlier.config, data=now.data, report=now.report)
        paths = {flag: getattr(now.teacher, flag) for flag in (DATA_FLAGS[POOL], DATA_FLAGS[NAMES])}
        trained_with = from_flat({**trained_with.flat(), **paths})
        kept.update(config=trained_with, devices=earlier.devices)
        if record.typed and earlier.typed is not None:
            taken = {*now.data.options(), *now.report.options()} & set(record.typed)
            kept.update(typed=sorted({*earlier.typed, *taken}))
    return dataclasses.replace(record, **kept)


def remove_what_must_be_rewritten(folder: RunFolder, earlier: RunRecord, config: Config) -> None:
    if earlier.config.report != config.report:
        for report in folder.path.rglob(folder.report.name):  # The folds have theirs.
            report.unlink()
    try:
        if folder.finished:
            folder.read_metrics()
    except files.DamagedFile:
        logger.warning(f"{folder.metrics} is damaged. Measuring the model again.")
        folder.metrics.unlink()


def reopen_if_outdated(
    folder: RunFolder, earlier: RunRecord, record: RunRecord, trains_on: bool
) -> None:
    if folder.finished and (trains_on or earlier.data != record.data):
        folder.reopen()
    elif folder.finished and earlier.config.data != record.config.data:
        folder.report.unlink(missing_ok=True)  # It gives the command that repeats the run.


def _way_out() -> str:
    return f"or drop {arg('resume', True)} and train in a new {arg('run_dir')}."
