"""Ending a job whose worker has failed, died, stalled or never arrived.

A thread in each worker rewrites a small file in the shared run folder, and reads the others'. It
compares counters, so no clocks need agree. The main thread may be blocked inside TensorFlow, where
nothing can reach it, so the thread ends the process.
"""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

from tfgcnn import files
from tfgcnn.errors import Interrupted, UserError
from tfgcnn.notes import listed, printable
from tfgcnn.runs.folder import WORKER_FILES
from tfgcnn.team import activity
from tfgcnn.training.cluster import Cluster

_FILE_BYTES = 4096  # Always that long, so that a full disk does not stop it being rewritten.
_MESSAGE_CHARACTERS = 600
_DONE = "done"
_ENDS = "The job ends. "
Fault = UserError | Interrupted


def _print(fault: Fault) -> None:
    with contextlib.suppress(OSError):
        print(f"Error: {printable(str(fault))}", file=sys.stderr, flush=True)


class Watch:
    """Starts at once, and until `share` only keeps the time.

    Attributes:
        last_words: is told why the process is about to end.
    """

    last_words: Callable[[Fault], None] = staticmethod(_print)

    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self._cluster, self.timeout = cluster, timeout
        self._paths: list[Path] = []
        self._run_dir = Path()
        self._beats = 0
        self._end: Any = None
        self._seen: dict[int, dict[str, Any]] = {}
        self._beat_at: dict[int, float] = {}
        self._worked_at = time.monotonic()
        self._lock, self._stopped = threading.RLock(), threading.Event()
        threading.Thread(target=self._keep, daemon=True).start()

    def share(self, run_dir: Path, job: str) -> None:
        """Begins to show this worker's signs of life in a folder that all have."""
        with self._lock:
            self._run_dir = run_dir
            self._paths = [run_dir / f"{WORKER_FILES}{job}-{n}" for n in range(self._cluster.size)]
            try:
                self._write()
            except OSError as error:
                raise files.WriteError(run_dir, error) from None

    def explain(self, error: Exception) -> Fault:
        """Finds out why an exchange has failed."""
        self._stopped.set()
        with self._lock:
            self._look()
            since = time.monotonic()
            while (
                self._paths and not self._reported() and time.monotonic() < since + 6 * self._pause
            ):
                time.sleep(self._pause)
                self._look()
            if fault := self._reported():
                return fault
            silent = self._silent(4 * self._pause) if self._paths else self._cluster.absent()
        if silent:
            return self._fault(f"{self._names(silent)} died, or cannot be reached")
        reason = " ".join(str(error).split())[:200]
        return self._fault(f"The workers could not exchange their results ({reason})")

    def leave(self, fault: BaseException | None) -> None:
        """Tells the others how this worker ended. If well, waits until they have all they need."""
        self._stopped.set()
        with self._lock:
            self._end = _DONE if fault is None else _described(fault)
            self._look()
            deadline = time.monotonic() + (self.timeout if fault is None else 6 * self._pause)
            # A file that is gone was removed by a chief that had heard from everyone.
            while time.monotonic() < deadline and any(
                path.exists() and not self._seen.get(rank, {}).get("end")
                for rank, path in enumerate(self._paths)
            ):
                time.sleep(0.05)
                self._look()

    @property
    def _pause(self) -> float:
        return min(0.25 * self._cluster.size / 2, self.timeout / 10, 2.0)

    def _keep(self) -> None:
        work, reported = activity.work, None
        while not self._stopped.wait(self._pause):
            with self._lock:
                if self._stopped.is_set():
                    return
                if work != activity.work:
                    work, self._worked_at = activity.work, time.monotonic()
                self._look()
                if fault := reported or self._overdue():
                    self._give_up(fault)
                # It waits a turn, in which the main thread may meet the same fault and raise it.
                reported = self._reported()

    def _look(self) -> None:
        if self._paths:
            with contextlib.suppress(OSError):
                self._write()
        for rank, path in enumerate(self._paths):
            before, now = self._seen.get(rank, {}), time.monotonic()
            self._beat_at.setdefault(rank, now)
            with contextlib.suppress(OSError, ValueError):  # It may be half written.
                self._seen[rank] = seen = json.loads(path.read_bytes())
                if seen["beats"] != before.get("beats"):
                    self._beat_at[rank] = now
                if seen["work"] != before.get("work"):
                    self._worked_at = now

    def _write(self) -> None:
        """In place, since a network file system may take its time to show a renamed file."""
        self._beats += 1
        signs = json.dumps({"beats": self._beats, "end": self._end, **vars(activity)})
        flags = os.O_WRONLY | (os.O_CREAT if self._beats == 1 else 0)
        with os.fdopen(os.open(self._paths[self._cluster.rank], flags, 0o666), "wb") as file:
            file.write(signs.encode().ljust(_FILE_BYTES))

    def _reported(self) -> Fault | None:
        for rank, seen in self._seen.items():
            if rank != self._cluster.rank and (end := seen["end"]) not in (None, _DONE):
                if end["signal"]:
                    return Interrupted(end["signal"], self._run_dir)
                told = end["message"].startswith(_ENDS)
                return UserError(
                    end["message"] if told else f"{self._names([rank])} failed: {end['message']}"
                )
        return None

    def _overdue(self) -> Fault | None:
        limit = f"{self.timeout:g} s (--worker_timeout)"
        if silent := self._silent(self.timeout):
            return self._fault(f"{self._names(silent)} died or froze: no sign of life for {limit}")
        if time.monotonic() - self._worked_at < self.timeout:
            return None
        if not self._paths:
            if absent := self._cluster.absent():
                return self._fault(f"{self._names(absent)} did not arrive within {limit}")
            return self._fault(
                f"The workers did not meet within {limit}; is TF_CONFIG's cluster the same on all?"
            )
        if silent := self._silent(self.timeout / 2):
            return self._fault(f"{self._names(silent)} died or froze: no progress for {limit}")
        meetings = {rank: seen["meetings"] for rank, seen in self._seen.items()}
        if late := [rank for rank in meetings if meetings[rank] < max(meetings.values())]:
            return self._fault(f"{self._names(late)} stalled: the others waited for {limit}")
        return self._fault(f"The network or a step stalled: no worker got on for {limit}")

    def _silent(self, seconds: float) -> list[int]:
        now = time.monotonic()
        return [
            rank
            for rank, heard in self._beat_at.items()
            if now - heard > seconds
            and rank != self._cluster.rank
            and not self._seen.get(rank, {}).get("end")
        ]

    def _names(self, ranks: Iterable[int]) -> str:
        names = listed([self._cluster.name(rank) for rank in ranks])
        return names[0].upper() + names[1:]

    def _fault(self, cause: str) -> UserError:
        return UserError(f"{_ENDS}{cause}. Start the workers again, with --resume.")

    def _give_up(self, fault: Fault) -> NoReturn:
        self._end = _described(fault)
        self._look()
        Watch.last_words(fault)
        os._exit(128 + fault.signal_number if isinstance(fault, Interrupted) else 1)


def _described(fault: BaseException) -> dict[str, Any]:
    if isinstance(fault, KeyboardInterrupt):
        return {"signal": int(getattr(fault, "signal_number", Interrupted().signal_number))}
    message = str(fault) if isinstance(fault, UserError) else repr(fault)
    # As JSON, a character may take six bytes.
    return {
        "signal": 0,
        "message": message.encode(errors="replace")[:_MESSAGE_CHARACTERS].decode(errors="ignore"),
    }
