"""What one call of `train` asks for, and the plan that follows from that and the run's folder."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfgcnn.api.inherit import new_config
from tfgcnn.api.protected import data_files
from tfgcnn.api.resume import overlaid, resumed_config
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import logger
from tfgcnn.base.permissions import Access
from tfgcnn.cluster.launch import is_in_cluster
from tfgcnn.data.formats.table import is_path
from tfgcnn.data.loading import DATA_FLAGS, with_absolute_paths
from tfgcnn.data.writing.protection import access_to
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.runs.exports import refuse_export
from tfgcnn.runs.folder import RunFolder, dated_folder, newest_run
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.config import FLAGS, Config, parse_flag, resolve
from tfgcnn.settings.data_flags import IN_MEMORY, TWO_FILES
from tfgcnn.settings.model_flags import AUTO, NO_START
from tfgcnn.settings.own_network import short_name
from tfgcnn.teacher.job import TeacherFolder

_TRAINING_DATA = {"train_data", "label_names", *(first for first, _ in TWO_FILES)}


class Plan(NamedTuple):
    """`earlier` is the record of the run to resume. `typed` and `fold` are for the new record."""

    config: Config
    in_memory: Mapping[str, Any]
    earlier: RunRecord | None
    typed: list[str] | None
    fold: int | None = None
    first_fit_only: bool = False  # For a trial, which is judged on the validation rows.


@dataclasses.dataclass
class Request:
    """
    Attributes:
        typed: the flags that were given, with IN_MEMORY in place of rows.
        in_memory: those rows, under the names of their flags.
        folder: None for a new dated one.
        pending: the flags of a command that was stopped before it trained. They are in `typed`.
    """

    typed: dict[str, Any]
    in_memory: dict[str, Any]
    folder: RunFolder | None
    resume: bool
    pending: dict[str, Any] | None

    @classmethod
    def of(cls, run_dir: Any = None, resume: bool = False, **flags: Any) -> "Request":
        """Takes the arguments of `tfgcnn.train`."""
        typed = {name: value for name, value in flags.items() if value is not None}
        in_memory = {
            flag: typed[flag]
            for flag in DATA_FLAGS.values()
            if flag in typed and not is_path(typed[flag])
        }
        path = FLAGS["run_dir"].parse("run_dir", run_dir)
        folder = RunFolder(Path(path)) if path else newest_run(finished=False) if resume else None
        typed |= dict.fromkeys(in_memory, IN_MEMORY)
        typed = {name: parse_flag(name, value) for name, value in typed.items()}
        pending = None
        if resume and folder and folder.pending_flags.is_file():
            pending = files.read_json(folder.pending_flags)
        return cls(overlaid(pending or {}, typed), in_memory, folder, resume, pending)

    def plan(self) -> Plan:
        """It holds only while the folder is claimed: another process could change the run."""
        typed = self.typed
        if not (self.resume and self.folder and self.folder.started):
            return Plan(new_config(typed), self.in_memory, None, sorted(typed))
        earlier = read_record(self.folder)
        names = None if earlier.typed is None else sorted({*earlier.typed, *typed})
        config = resumed_config(earlier.config, typed)
        return Plan(config, self.in_memory, earlier, names, earlier.fold)

    @functools.cached_property
    def group(self) -> WorkerGroup:
        """Joins the cluster that TF_CONFIG names, if any."""
        if not is_in_cluster():
            return ALONE
        config = self.first_look()
        tf_setup.share_cores(config.parallel_branches(training=True))
        tf_setup.load_tensorflow()
        from tfgcnn.cluster.join import join

        return join(config.devices, self.typed)

    def first_look(self) -> Config:
        """The settings that are needed before the folder can be claimed."""
        with tf_setup.hushed(logger):
            return self.plan().config

    def new_or_named_folder(self) -> contextlib.AbstractContextManager[RunFolder]:
        if self.folder:
            return self.folder.removed_if_unused()
        return dated_folder(short_name(resolve(self.typed, checked=False).model.model))

    @contextlib.contextmanager
    def claim(self, folder: RunFolder) -> Iterator[None]:
        """Locks the folder, if it is free or holds a run to resume, and records the flags."""
        self._check(folder)  # Before the lock, so that no lock file lands in a stranger's folder,
        with folder.claimed():
            self._check(folder)  # and after it, in case another process got there first.
            if self.resume and not folder.resumable:
                logger.warning(f"There is no run in {folder.path} to resume. Starting a new one.")
            files.write_json(folder.pending_flags, with_absolute_paths(self.typed))
            try:
                with folder.no_more_open_than(self._access(folder)):
                    yield
            except UserError:  # Flags that were refused are not to be resumed.
                if not TeacherFolder(folder.teacher).work.exists():  # Its process may have died.
                    files.remove(folder.pending_flags)
                if self.pending is not None and not folder.started:
                    files.write_json(folder.pending_flags, self.pending)
                raise

    def _access(self, folder: RunFolder) -> Access:
        """A run holds words and texts of all its data, and of a run that it starts from."""
        earlier = read_record(folder).config.flat() if folder.started else {}
        flags = {**earlier, **self.typed}
        paths = [own.path for own in data_files(flags)]
        start = flags.get("init_from", AUTO)
        return access_to(paths if start in (AUTO, NO_START) else [*paths, start])

    def _check(self, folder: RunFolder) -> None:
        if not (self.resume and folder.started):
            refuse_export(folder.path, "run_dir", "be resumed" if self.resume else "hold a new run")
            folder.check_free()
        if self.resume and not (folder.resumable or self.typed.keys() & _TRAINING_DATA):
            raise UserError(
                f"There is no run in {folder.path} to resume.",
                f"Check {arg('run_dir')}, or give {arg('train_data')} and the run's other flags "
                "to start it there.",
            )
