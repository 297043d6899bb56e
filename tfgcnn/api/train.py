"""`tfgcnn.train`: finding this process's part, claiming the folder, and then the pipeline."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from tfgcnn.api.driver import finish
from tfgcnn.api.request import Request
from tfgcnn.api.run import Run, after_training, load
from tfgcnn.base.errors import UserError, arg, called_from
from tfgcnn.cluster.launch import launch
from tfgcnn.engine.group import ALONE
from tfgcnn.runs.folder import RunFolder, resumable_on_interrupt
from tfgcnn.settings.config import Config, flags_of, unknown_flag
from tfgcnn.settings.own_network import import_class, is_importable, is_own


@called_from("python")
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
            `model` also takes a class of Keras layers; see docs/keras.md.

    Raises:
        UserError: for a mistake in the arguments or the data, or a loss that is not finite.
        Interrupted: on Ctrl-C or SIGTERM, after saving.
    """
    return fulfil(Request.of(run_dir, resume, train_data=train_data, **flags))


@called_from("python")
def pretrain(train_data: Any = None, **flags: Any) -> Run:
    """Teaches an encoder to give a sentence transformer's vectors, for classifiers to start from.

    `train_data` is a path or a list of texts. `flags` are those of the `pretrain` command, such as
    `teacher`, `run_dir` and `resume`.
    """
    if unknown := sorted(flags.keys() - flags_of("pretrain").keys()):
        raise unknown_flag(unknown[0], list(flags_of("pretrain")))
    return train(train_data, task="encoder", **flags)


def fulfil(request: Request) -> Run:
    with resumable_on_interrupt(request.folder):
        if request.group is not ALONE:
            return _as_worker(request)
        with request.new_or_named_folder() as folder, resumable_on_interrupt(folder):
            return _on_this_machine(request, folder)


def _on_this_machine(request: Request, folder: RunFolder) -> Run:
    with request.claim(folder):
        plan = request.plan()
        if is_own(plan.config.model.model) and not folder.finished:
            _check_own_network(plan.config)
        if (workers := plan.config.devices.workers or 1) == 1:
            return after_training(folder, finish(folder, plan, ALONE))
        if sys.platform == "win32":
            raise UserError(
                f"{arg('workers')} does not run on Windows.", "Leave it out, or use WSL."
            )
        if request.in_memory:
            raise UserError(
                f"{arg('workers')} cannot share rows in memory.", "Save them to a file."
            )
    # The chief takes the folder's lock, so that it is held for as long as it may write.
    launch(workers, folder.path, {**request.typed, "resume": request.resume})
    return load(folder.path, device="cpu")


def _check_own_network(config: Config) -> None:
    """Before the data is read, and a teacher has done its long work."""
    model = config.model.model
    if (config.devices.workers or 1) > 1 and not is_importable(model):
        raise UserError(
            f"{arg('workers')} cannot import {arg('model')}={model}.",
            "Define the class at the top level of a module of its own.",
        )
    import_class(model)


def _as_worker(request: Request) -> Run:
    from tfgcnn.cluster.worker import as_worker, check_flags

    @contextlib.contextmanager
    def claim() -> Iterator[RunFolder]:
        with request.new_or_named_folder() as folder, request.claim(folder):
            yield folder

    group, timeout = request.group, request.first_look().devices.worker_timeout
    with as_worker(group, timeout, request.folder, claim) as folder, resumable_on_interrupt(folder):
        plan = request.plan()
        check_flags(group, plan.config, resumed=plan.earlier is not None)
        return after_training(folder, finish(folder, plan, group))
