"""A worker's part in a cluster's run: from checking that all are alike to saying how it ended."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import tensorflow as tf

from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.files import cache_folder
from tfgcnn.base.log import logger
from tfgcnn.base.version import VERSION
from tfgcnn.cluster.join import Cluster
from tfgcnn.cluster.watchdog import Watchdog
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.runs.folder import WORKER_FILES, RunFolder
from tfgcnn.settings.config import OPTIONS, Config
from tfgcnn.settings.options import as_typed

_SECONDS_TO_SEE_A_FILE = 5
_LOST_CONTACT = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.FailedPreconditionError,
)


@contextlib.contextmanager
def as_worker(
    group: WorkerGroup,
    timeout: float,
    named: RunFolder | None,
    claim: Callable[[], contextlib.AbstractContextManager[RunFolder]],
) -> Iterator[RunFolder]:
    """Yields the folder that the chief has claimed. `named` is this worker's name for it."""
    assert isinstance(group, Cluster)
    watchdog = Watchdog(group, timeout)
    logger.info(f"This is {group.name(group.rank)}, one of {group.size}. Waiting for the others.")
    with contextlib.ExitStack() as stack:
        try:
            if not group.is_chief:
                stack.enter_context(tf_setup.hushed(logger))
            group.barrier()
            job, chiefs, refusal = group.from_chief(lambda: _open_job(stack, claim))
            if refusal:
                raise UserError(refusal)
            folder = named or RunFolder(Path(chiefs))
            _check_shared(group, folder.path, job, arg("run_dir"), "Give all one shared folder.")
            _check_shared(
                group, cache_folder(), job, "the cache", "Set TFGCNN_CACHE to a shared one."
            )
            watchdog.share(folder.path, job)
            yield folder
        except _LOST_CONTACT as error:
            watchdog.leave(fault := watchdog.explain(error))
            raise fault from None
        except BaseException as error:
            watchdog.leave(error)
            raise
        watchdog.leave(None)


def _open_job(
    stack: contextlib.ExitStack, claim: Callable[[], contextlib.AbstractContextManager[RunFolder]]
) -> tuple[str, str, str]:
    """Returns the job's name, its folder, and why that is refused, if it is."""
    try:
        folder = stack.enter_context(claim())
    except UserError as error:
        return "", "", str(error)
    stack.callback(folder.remove_worker_files)
    return uuid.uuid4().hex, str(folder.path), ""


def _check_shared(group: Cluster, path: Path, job: str, what: str, fix: str) -> None:
    """A path may be the same on two machines that have different disks, and the other way round."""
    mark = path / f"{WORKER_FILES}{job}"
    try:
        if group.is_chief:
            with contextlib.suppress(OSError):
                path.mkdir(parents=True, exist_ok=True)
                mark.touch()
        group.barrier()
        deadline = time.monotonic() + _SECONDS_TO_SEE_A_FILE
        while not (seen := files.looked_up(mark).is_file()) and time.monotonic() < deadline:
            time.sleep(0.2)
        views = group.gather((seen, str(path.absolute())))
    finally:
        if group.is_chief:
            files.remove(mark)
    for rank, (seen, their_path) in enumerate(views):
        if not seen and not rank:
            raise files.WriteError(their_path, "the chief can make no file there")
        if not seen:
            raise UserError(
                f"The workers differ: {what} is {views[0][1]} on {group.name(0)}, but "
                f"{their_path} on {group.name(rank)} is another folder.",
                fix,
            )


def check_flags(group: WorkerGroup, config: Config, resumed: bool) -> None:
    """Paths may differ, since what they hold is compared."""
    facts = {
        arg(name): as_typed(value)
        for name, value in config.flat().items()
        if OPTIONS[name].on_resume not in ("rows", "weights")
    }
    facts.update({"tfgcnn's version": VERSION, "TensorFlow's version": tf.__version__})
    facts[f"an earlier run to {arg('resume', True)}"] = "found" if resumed else "not found"
    group.assert_equal(facts, "Start all with the same command and software.")
