"""What one call of `train` asks for, and the plan that follows from that and the run's folder."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfgcnn.api.inherit import new_config
from tfgcnn.api.resume import resumed_config
from tfgcnn.base import tf_setup
from tfgcnn.base.log import logger
from tfgcnn.cluster.launch import is_in_cluster
from tfgcnn.data.loading import SPLIT_FLAGS, is_path
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.runs.folder import RunFolder, dated_folder, newest_run
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.config import FLAGS, Config
from tfgcnn.settings.data_flags import IN_MEMORY


class Plan(NamedTuple):
    """`earlier` is the record of the run to resume. `typed` and `fold` are for the new record."""

    config: Config
    in_memory: Mapping[str, Any]
    earlier: RunRecord | None
    typed: list[str] | None
    fold: int | None = None


@dataclasses.dataclass
class Request:
    """
    Attributes:
        typed: the flags that were given, with IN_MEMORY in place of rows.
        in_memory: those rows, under the names of their flags.
        folder: None for a new dated one.
    """

    typed: dict[str, Any]
    in_memory: dict[str, Any]
    folder: RunFolder | None
    resume: bool

    @classmethod
    def of(cls, run_dir: Any = None, resume: bool = False, **flags: Any) -> "Request":
        """Takes the arguments of `tfgcnn.train`."""
        typed = {name: value for name, value in flags.items() if value is not None}
        in_memory = {
            flag: typed[flag]
            for flag in SPLIT_FLAGS.values()
            if flag in typed and not is_path(typed[flag])
        }
        path = FLAGS["run_dir"].parse("run_dir", run_dir)
        folder = RunFolder(Path(path)) if path else newest_run(finished=False) if resume else None
        return cls({**typed, **dict.fromkeys(in_memory, IN_MEMORY)}, in_memory, folder, resume)

    def plan(self) -> Plan:
        """It holds only while the folder is claimed: another process could change the run."""
        if not (self.resume and self.folder and self.folder.started):
            return Plan(self._new_config, self.in_memory, None, sorted(self.typed))
        earlier = read_record(self.folder)
        names = None if earlier.typed is None else sorted({*earlier.typed, *self.typed})
        config = resumed_config(earlier.config, self.typed)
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
            return contextlib.nullcontext(self.folder)
        return dated_folder(self._new_config.model.model)

    @contextlib.contextmanager
    def claim(self, folder: RunFolder) -> Iterator[None]:
        """Locks the folder, if it is free or holds a run to resume."""
        self._check(folder)  # Before the lock, so that no lock file lands in a stranger's folder,
        with folder.claimed():
            self._check(folder)  # and after it, in case another process got there first.
            if self.resume and not folder.started:
                logger.warning(f"There is no run in {folder.path} to resume. Starting a new one.")
            yield

    def _check(self, folder: RunFolder) -> None:
        if not (self.resume and folder.started):
            folder.check_free()

    @functools.cached_property
    def _new_config(self) -> Config:
        return new_config(self.typed)
