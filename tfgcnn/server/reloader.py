"""Loading a new version beside the one that is served, and swapping them."""

import contextlib
import gc
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import logger
from tfgcnn.server.app import App
from tfgcnn.server.protocol import Model
from tfgcnn.server.servable import Servable
from tfgcnn.server.versions import Source, Version, stamp_of

SECONDS_BETWEEN_POLLS = 1.0


class Reloader:
    def __init__(
        self, app: App, source: Source, load: Callable[[Path], Model], served: Version
    ) -> None:
        self._app, self._source, self._load, self._served = app, source, load, served
        self._seen: list[Version] = []
        self._failed: set[Version] = set()
        self._retired: list[Servable] = []

    @contextlib.contextmanager
    def polling(self) -> Iterator[None]:
        stop = threading.Event()

        def poll_until_stopped() -> None:
            while not stop.wait(SECONDS_BETWEEN_POLLS):
                with contextlib.suppress(OSError):  # A network folder may be away for a while.
                    self.poll()

        thread = threading.Thread(target=poll_until_stopped, name="reloader", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def poll(self) -> None:
        """A version that has changed since the last poll is still being copied, and must wait."""
        self._free_retired()
        before, self._seen = self._seen, self._source.after(self._served)
        self._failed &= set(self._seen)
        untried = next((version for version in self._seen if version not in self._failed), None)
        if untried and untried in before:
            self._swap_to(untried)

    def _swap_to(self, version: Version) -> None:
        try:
            model = self._load(version.path)
        except Exception as error:  # Whatever it is, the old version can go on answering.
            self._report(version, error)
            return
        if stamp_of(version.path) == version.stamp:  # Or else it may be a mixture of two.
            self._retired.append(self._app.servable)
            self._app.serve(version.number, model)
            self._served = version
            logger.info(f"Now serving {version.path} as version {version.number}.")

    def _report(self, version: Version, error: Exception) -> None:
        self._failed.add(version)
        self._app.metrics.failed_reloads.inc()
        known = isinstance(error, UserError)
        reason = error if known else f"Cannot load {version.path}: {error!r:.300}."
        logger.warning(f"Still serving version {self._served.number}. {reason}")

    def _free_retired(self) -> None:
        busy = [servable for servable in self._retired if not servable.is_idle]
        if len(busy) < len(self._retired):
            self._retired = busy
            # A SavedModel lies in reference cycles, among the objects that the server has frozen.
            gc.unfreeze()
            tf_setup.give_back_memory()
            gc.freeze()
