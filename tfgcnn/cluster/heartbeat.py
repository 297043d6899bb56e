"""Heartbeats: each worker keeps rewriting a small file in the run folder, and reads the others'.

The files hold counters, so no clocks need agree. A thread of its own does this, since a shared
folder can hang too.
"""

import contextlib
import json
import os
import threading
import time
from pathlib import Path
from typing import Any

from tfgcnn.base import files
from tfgcnn.base.liveness import on_progress
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.runs.folder import WORKER_FILES

_FILE_BYTES = 4096  # Always that long, so that a full disk does not stop it being rewritten.


class Heartbeats:
    """What the workers show each other.

    Attributes:
        end: once set, what this worker tells the others of how it ended.
        seen: by rank, the last contents of each file: `beats`, `end`, the pieces of `work` done,
            and the `exchanges` entered.
    """

    def __init__(self, run_dir: Path, job: str, group: WorkerGroup, pause: float) -> None:
        self._paths = [run_dir / f"{WORKER_FILES}{job}-{rank}" for rank in range(group.size)]
        self._path, self._pause, self._beats = self._paths[group.rank], pause, 0
        self._group, self._work = group, 0
        self.end: Any = None
        self.seen: dict[int, dict[str, Any]] = {}
        self._worked_at = time.monotonic()
        self._beat_at = dict.fromkeys(range(group.size), self._worked_at)
        self._closed = threading.Event()
        try:
            self._write(os.O_CREAT)
        except OSError as error:
            raise files.WriteError(run_dir, error) from None
        on_progress(self._count_work)
        threading.Thread(target=self._keep, daemon=True).start()

    def idle(self) -> float:
        """The seconds since any worker finished a piece of work."""
        return time.monotonic() - self._worked_at

    def silences(self) -> dict[int, float]:
        """By rank, the seconds since a sign of life; zero for one that has ended."""
        now = time.monotonic()
        return {n: 0 if self.has_ended(n) else now - heard for n, heard in self._beat_at.items()}

    def has_ended(self, rank: int) -> bool:
        return bool(self.seen.get(rank, {}).get("end"))

    def close(self) -> None:
        on_progress(None)
        self._closed.set()

    def _count_work(self) -> None:
        self._work += 1

    def _keep(self) -> None:
        while not self._closed.wait(self._pause):
            with contextlib.suppress(OSError):
                self._write()
            for rank, path in enumerate(self._paths):
                with contextlib.suppress(OSError, ValueError):  # It may be half written.
                    self._read(rank, path)

    def _write(self, flags: int = 0) -> None:
        """In place, since a network file system may take its time to show a renamed file."""
        self._beats += 1
        counts = {"beats": self._beats, "work": self._work, "exchanges": self._group.exchanges}
        heartbeat = json.dumps({**counts, "end": self.end})
        with os.fdopen(os.open(self._path, os.O_WRONLY | flags, 0o666), "wb") as file:
            file.write(heartbeat.encode().ljust(_FILE_BYTES))

    def _read(self, rank: int, path: Path) -> None:
        before = self.seen.get(rank, {})
        if before and self.end and not path.exists():
            # The chief clears the files away once it has heard from everyone.
            self.seen[rank] = {**before, "end": before["end"] or self.end}
            return
        self.seen[rank] = seen = json.loads(path.read_bytes())
        if seen["beats"] != before.get("beats"):
            self._beat_at[rank] = time.monotonic()
        if seen["work"] != before.get("work"):
            self._worked_at = time.monotonic()
