"""The run folder: its layout, finding one, and claiming one for writing."""

import contextlib
import dataclasses
import datetime
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from tfgcnn.base import files
from tfgcnn.base.errors import Interrupted, UserError, arg
from tfgcnn.base.log import logger
from tfgcnn.base.permissions import Access
from tfgcnn.runs.checkpoints import Checkpoints

RUNS = Path("runs")
EXTRA_ASSETS, QUANTIZATION = "assets.extra", "quantization.json"  # Within an export.
_LOCK, _PENDING_FLAGS = ".lock", ".flags.json"
TEACHER_INPUTS = ".inputs.json"  # Marks a teacher's work, which begins before the run does.
WORKER_FILES = ".worker-"  # Starts the names of those by which workers watch each other.


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def name(self) -> str:
        """A fold's includes its run's."""
        path = self.path.resolve()
        is_fold = path.name.startswith("fold-") and RunFolder(path.parent).started
        return f"{path.parent.name}/{path.name}" if is_fold else path.name

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def pending_flags(self) -> Path:
        """The flags of a command that has not yet got as far as writing run.json."""
        return self.path / _PENDING_FLAGS

    @property
    def vocabulary(self) -> Path:
        return self.path / "vocabulary.json"

    @property
    def target_vocabulary(self) -> Path:
        return self.path / "target_vocabulary.json"

    @property
    def features(self) -> Path:
        return self.path / "features.npz"

    @property
    def encoder(self) -> Path:
        return self.path / "encoder.npz"

    @property
    def refit(self) -> "RunFolder":
        """Has only the vocabulary, features and checkpoints of the model trained on all rows."""
        return RunFolder(self.path / "refit")

    @property
    def previous(self) -> "RunFolder":
        """While a finished run trains on, this has the model that it had finished with."""
        return RunFolder(self.path / "previous")

    @property
    def in_use(self) -> "RunFolder":
        """Where the run's model is to be read from."""
        return self.previous if self.previous.started else self

    def fold(self, number: int) -> "RunFolder":
        return RunFolder(self.path / f"fold-{number}")

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def out_of_fold(self) -> Path:
        return self.path / "out_of_fold.csv"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def export(self) -> Path:
        return self.path / "export"

    @property
    def teacher(self) -> Path:
        return self.path / "teacher"

    @property
    def own_files(self) -> list[Path]:
        """All the files and folders that training may write here, but for the export."""
        return [
            *(self.record, self.pending_flags, self.metrics, self.report, self.out_of_fold),
            *(self.vocabulary, self.target_vocabulary, self.features, self.checkpoints),
            *(self.refit.path, self.previous.path, self.teacher, self.tensorboard, self.encoder),
            *filter(Path.is_dir, self.path.glob("fold-*")),
        ]

    @property
    def started(self) -> bool:
        return _is_file(self.record)

    @property
    def resumable(self) -> bool:
        return self.started or _is_file(self.pending_flags)

    @property
    def finished(self) -> bool:
        return self.started and _is_file(self.metrics) and not self.previous.started

    @property
    def has_work(self) -> bool:
        """Whether --resume would go on with something that was begun."""
        return _is_file(self.pending_flags) or (self.started and not self.finished)

    def read_metrics(self) -> dict[str, Any]:
        metrics = files.read_json(self.metrics)
        if not (isinstance(metrics, dict) and {"train", "valid", "test"} <= metrics.keys()):
            raise files.DamagedFile(self.metrics, "it does not hold a run's metrics")
        return metrics

    def reopen(self) -> None:
        """Lets a finished run train on. Its model stays in use until `finish`."""
        needed = [self.record, self.metrics]
        for fit in (self, self.refit):
            best = Checkpoints(fit.checkpoints).best_path
            needed += [fit.vocabulary, fit.target_vocabulary, fit.features, best]
        with files.staged(self.previous.path) as copy:
            for path in filter(_is_file, needed):
                with (
                    path.open("rb") as old,
                    files.whole_file(copy / path.relative_to(self.path)) as new,
                ):
                    shutil.copyfileobj(old, new)

    def finish(self, metrics: Mapping[str, Any]) -> None:
        """Drops the checkpoints that neither using the run nor training it on needs."""
        files.write_json(self.metrics, metrics)
        files.discard(self.previous.path)
        Checkpoints(self.checkpoints).keep_latest(1)
        Checkpoints(self.refit.checkpoints).keep_latest(0)

    def check_free(self) -> None:
        """Raises unless a new run can go here without harming anything."""
        if self.started:
            raise UserError(
                f"{self.path} already holds a run.",
                f"Add {arg('resume', True)} to continue it, or choose another {arg('run_dir')}.",
            )
        try:
            if self.path.exists() and not self.path.is_dir():
                raise UserError(f"{self.path} is a file.", f"Choose another {arg('run_dir')}.")
            entries = self.path.iterdir() if self.path.exists() else iter(())
            # A newly made volume comes with lost+found.
            ours = [_LOCK, _PENDING_FLAGS, "lost+found"]
            ours += [self.teacher.name] if _is_file(self.teacher / TEACHER_INPUTS) else []
            if any(
                entry.name not in ours
                and not (files.is_partial(entry) or entry.name.startswith(WORKER_FILES))
                for entry in entries
            ):
                raise UserError(
                    f"{self.path} is not empty.", f"Choose a new or empty {arg('run_dir')}."
                )
        except OSError as error:
            raise self.unwritable(error) from None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes and locks the folder."""
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another process is training in {self.path}.", "Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise self.unwritable(error) from None
        try:
            files.remove_partials(self.path)
            self.remove_worker_files()
            yield
        finally:
            lock.release()
            if not self.started:
                with contextlib.suppress(OSError):
                    (self.path / _LOCK).unlink(missing_ok=True)

    @contextlib.contextmanager
    def no_more_open_than(self, access: Access) -> Iterator[None]:
        """Closes the folder at once, and at the end each file too, since one may be copied out."""
        try:
            access.restrict(self.path.resolve())
        except OSError as error:
            logger.warning(
                f"Cannot make {self.path} as private as the data: {error.strerror}. "
                "Give --run_dir a folder of your own."
            )
        try:
            yield
        finally:
            access.restrict_all(self.path)

    @contextlib.contextmanager
    def removed_if_unused(self) -> Iterator["RunFolder"]:
        """At the end, removes those folders of the path that are new and still empty."""
        new = [path for path in (self.path, *self.path.parents) if not os.path.lexists(path)]
        try:
            yield self
        finally:
            with contextlib.suppress(OSError):
                for path in new:
                    path.rmdir()

    def remove_worker_files(self) -> None:
        for path in list(self.path.glob(f"{WORKER_FILES}*")):
            files.remove(path)

    def unwritable(self, error: OSError) -> UserError:
        return UserError(
            f"Cannot write the run folder {self.path}: {error.strerror}.",
            f"Choose another {arg('run_dir')}.",
        )


@contextlib.contextmanager
def dated_folder(model: str) -> Iterator[RunFolder]:
    """Makes a folder that no other process has, and removes it again if it stays empty."""
    stem = f"{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}_{model}"
    for number in itertools.count(1):
        folder = RunFolder(RUNS / (stem if number == 1 else f"{stem}_{number}"))
        try:
            folder.path.mkdir(parents=True)
            break
        except OSError as error:
            if not (isinstance(error, FileExistsError) and RUNS.is_dir()):
                raise folder.unwritable(error) from None
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.path.rmdir()
            RUNS.rmdir()


@contextlib.contextmanager
def resumable_on_interrupt(folder: RunFolder | None) -> Iterator[None]:
    """Turns Ctrl-C into an `Interrupted` that names the run to resume, if there is one."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        stop = interrupt if isinstance(interrupt, Interrupted) else Interrupted()
        run_dir = folder.path if folder and folder.resumable else stop.run_dir
        raise Interrupted(stop.signal_number, run_dir) from None


def newest_run(finished: bool) -> RunFolder:
    """The run under `runs/` that finished last, or the unfinished one that was started last."""
    folders = [folder for path in sorted(RUNS.glob("*")) if (folder := RunFolder(path)).resumable]
    folders.sort(key=_last_change)
    fitting = [run for run in folders if (run.in_use.finished if finished else run.has_work)]
    state, other = ("finished", "unfinished") if finished else ("unfinished", "finished")
    passed_over = ""
    if folders and folders[-1] not in fitting:
        passed_over = (
            f" The newest run is {other}; to take it, pass {arg('run_dir')}={folders[-1].path}"
        )
    if not fitting:
        advice = passed_over or f" Train one, or pass {arg('run_dir')}."
        raise UserError(f"There is no {state} run under {RUNS}/.{advice}")
    logger.info(f"Using the newest {state} run, {fitting[-1].path}.{passed_over}")
    return fitting[-1]


def _last_change(run: RunFolder) -> int:
    marks = filter(_is_file, (run.pending_flags, run.record, run.metrics))
    latest = run.metrics if run.finished else next(marks)
    return latest.stat().st_mtime_ns


def versions_in(parent: Path) -> list[int]:
    return [int(path.name) for path in parent.glob("*") if path.name.isdecimal()]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
