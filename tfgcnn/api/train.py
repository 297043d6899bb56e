"""`tfgcnn.train`: every check that needs no TensorFlow, and then the run."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tfgcnn.api.inherit import new_config
from tfgcnn.api.plan import Plan, resumed_plan
from tfgcnn.api.resume import check_same_data
from tfgcnn.api.run import Run, load
from tfgcnn.base import tf_setup
from tfgcnn.base.errors import Interrupted, UserError
from tfgcnn.base.log import logger
from tfgcnn.cluster.launch import launch
from tfgcnn.data.formats import tfds
from tfgcnn.data.loading import (
    PATH_FLAGS,
    SPLIT_FLAGS,
    START_FLAGS,
    describe,
    is_name,
    is_path,
    scan_splits,
)
from tfgcnn.data.shards import is_there
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.runs.folder import RunFolder, dated_folder, newest_run
from tfgcnn.runs.record import read_record
from tfgcnn.settings.config import FLAGS, Config, parse_flag
from tfgcnn.settings.data_flags import IN_MEMORY

_joined: set[WorkerGroup] = set()


def train(
    train_data: Any = None,
    *,
    run_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    **flags: Any,
) -> Run:
    """Trains, evaluates and exports a model.

    Args:
        train_data: a path as `--train_data` takes, or rows in memory: (text, label) pairs,
            mappings or a pandas DataFrame; with `pair_column`, (text, text_pair, label) triples;
            for a language model, a list of lines.
            `valid_data` and `test_data` take the same. Default: the sample.
        run_dir: a new or empty folder. Default: a new dated folder under `runs/`.
        resume: go on with the run in `run_dir`, or with the newest unfinished one.
        **flags: any flag of the `train` command, by its name. None means "not given".

    Raises:
        UserError: for a mistake in the arguments or the data, or a loss that is not finite.
        Interrupted: on Ctrl-C or SIGTERM, after saving.
    """
    typed = {
        name: value
        for name, value in {"train_data": train_data, **flags}.items()
        if value is not None
    }
    in_memory = {
        flag: typed[flag]
        for flag in SPLIT_FLAGS.values()
        if flag in typed and not is_path(typed[flag])
    }
    typed.update(dict.fromkeys(in_memory, IN_MEMORY))
    new = functools.cache(lambda: new_config(typed))
    path = FLAGS["run_dir"].parse("run_dir", run_dir)
    named = RunFolder(Path(path)) if path else newest_run(finished=False) if resume else None

    def plan() -> Plan:
        if resume and named and named.started:
            return resumed_plan(read_record(named), typed)
        return Plan(new(), None, sorted(typed))

    planned, folder = functools.cache(plan), named
    try:
        with contextlib.ExitStack() as stack:
            group, timeout = _join(plan, typed)
            if group is ALONE:
                folder = folder or stack.enter_context(dated_folder(new().model.model))
                claim: Any = _claim(folder, resume, new)
            else:
                claim = _as_worker(
                    group, timeout, planned, named, lambda: _claim(named, resume, new)
                )
            with claim as folder:
                config = planned().config
                if group is not ALONE or (config.devices.workers or 1) == 1:
                    return _run(folder, planned(), in_memory, group)
            if in_memory:
                raise UserError("--workers cannot share rows in memory. Save them to a file.")
            # The chief takes the folder's lock, so that it is held for as long as it may write.
            flags = {name: parse_flag(name, value) for name, value in typed.items()}
            launch(config.devices.workers or 1, folder.path, {**flags, "resume": resume})
            return load(folder.path, device="cpu")
    except KeyboardInterrupt as stop:
        number = (stop if isinstance(stop, Interrupted) else Interrupted()).signal_number
        raise Interrupted(number, folder.path if folder and folder.started else None) from None


def is_follower() -> bool:
    """Whether this process has trained as a worker other than the chief."""
    return any(not group.is_chief for group in _joined)


def _join(plan: Callable[[], Plan], typed: Mapping[str, Any]) -> tuple[WorkerGroup, float]:
    """Returns the cluster that TF_CONFIG names, if any, and its --worker_timeout."""
    if not os.environ.get("TF_CONFIG", "").strip():
        return ALONE, 0
    with tf_setup.hushed(logger):  # The plan is made again once the folder is locked.
        config = plan().config
    tf_setup.share_cores(config.parallel_branches(training=True))
    tf_setup.load_tensorflow()
    from tfgcnn.cluster.join import join

    group = join(on_cpu=config.devices.device == "cpu")
    if group is not ALONE:
        _joined.add(group)
        for flag, fitting in (("replicas", 1), ("workers", group.size)):
            if flag in typed and getattr(config.devices, flag) != fitting:
                raise UserError(
                    f"--{flag} does not apply under TF_CONFIG, which names {group.size} workers. "
                    "Leave it out: each uses all its GPUs, or one CPU."
                )
    return group, config.devices.worker_timeout


def _as_worker(*arguments: Any) -> contextlib.AbstractContextManager[RunFolder]:
    from tfgcnn.cluster.worker import as_worker

    return as_worker(*arguments)


@contextlib.contextmanager
def _claim(named: RunFolder | None, resume: bool, new: Callable[[], Config]) -> Iterator[RunFolder]:
    with contextlib.ExitStack() as stack:
        folder = named or stack.enter_context(dated_folder(new().model.model))

        def check() -> None:
            if not (resume and folder.started):
                folder.check_free()

        check()  # Before the lock, so that no lock file lands in a stranger's folder,
        stack.enter_context(folder.claimed())
        check()  # and after it, in case another process got there first.
        if resume and not folder.started:
            logger.warning(f"There is no run in {folder.path} to resume. Starting a new one.")
        yield folder


def _run(folder: RunFolder, plan: Plan, in_memory: Mapping[str, Any], group: WorkerGroup) -> Run:
    config, record = plan.config, plan.earlier
    tf_setup.share_cores(config.parallel_branches(training=True))
    if group is ALONE and any(tfds.is_tfds(getattr(config.data, flag)) for flag in PATH_FLAGS):
        tf_setup.load_tensorflow()
        from tfgcnn.engine.training.devices import make_logical_cpus

        make_logical_cpus(config.devices)  # Reading the data will be TensorFlow's first use.
    idle = record is not None and folder.finished and _trains_alike(config, record.config)
    settings = config.flat()
    needed = [settings[flag] for flag in (*START_FLAGS, *(() if in_memory else PATH_FLAGS))]
    if idle and any(map(_is_gone, needed)):
        logger.info("The run is finished, so its data is not needed.")
        splits = None
    else:
        test_data = config.data.test_data
        inherited = record and test_data == record.config.data.test_data
        if inherited and "test_data" not in in_memory and _is_gone(test_data):
            logger.warning(f"Going on without the run's test data, {test_data}, which is gone.")
            config = dataclasses.replace(
                config, data=dataclasses.replace(config.data, test_data=None)
            )
        doubts_target = (
            not record and config.target_type == "label" and "target" not in (plan.typed or ())
        )
        splits = scan_splits(config, in_memory, record.columns if record else None, doubts_target)
        if record:
            check_same_data(record, splits)
    seen = {
        f"the {split} data": f"{facts['rows']:,} rows of fingerprint {facts['fingerprint'][:12]}"
        for split, facts in describe(splits or {}).items()
    }
    group.assert_equal(seen, "Give all the same files.")
    tf_setup.load_tensorflow()
    from tfgcnn.api.pipeline import train_and_finish

    return train_and_finish(folder, plan._replace(config=config), splits, group)


def _trains_alike(config: Config, other: Config) -> bool:
    return dataclasses.replace(config, devices=other.devices, report=other.report) == other


def _is_gone(path: str | None) -> bool:
    return path is not None and not (is_name(path) or is_there(path))
