"""Ending a job whose worker has failed, died, stalled or never arrived.

The main thread may be blocked inside TensorFlow, where neither an exception nor a signal handler
can reach it. So another thread keeps the time, and ends the process.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

from tfgcnn.base.errors import Interrupted, UserError, arg
from tfgcnn.base.log import listed, printable
from tfgcnn.cluster.heartbeat import Heartbeats
from tfgcnn.cluster.join import Cluster
from tfgcnn.engine.training.stop_request import StopRequest

_MESSAGE_BYTES = 600  # As JSON, that still fits in a worker's file.
_DONE = "done"
_ENDS = "The job ends. "
Fault = UserError | Interrupted


def _print(fault: Fault) -> None:
    message = f"Error: {fault}"
    if isinstance(fault, Interrupted):
        message = f"Stopped. To continue, start the workers again with {arg('resume', True)}."
    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


class Watchdog:
    """Starts at once, and until `share` only keeps the time.

    Attributes:
        last_words: is told why the process is about to end.
    """

    last_words: Callable[[Fault], None] = staticmethod(_print)

    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self._cluster, self._timeout = cluster, timeout
        self._pause = min(cluster.size / 8, timeout / 10, 2.0)
        self._began = time.monotonic()
        self._heartbeats: Heartbeats | None = None
        self._ending = threading.Lock()  # Taken, for good, by the thread that ends the job.
        self._signals = _Signals()
        threading.Thread(target=self._keep, daemon=True).start()

    def share(self, run_dir: Path, job: str) -> None:
        self._heartbeats = Heartbeats(run_dir, job, self._cluster, self._pause)

    def explain(self, error: Exception) -> Fault:
        """Finds out why an exchange has failed."""
        self._wait_for(self._reported, 6 * self._pause)
        if fault := self._reported():
            return fault
        if silent := self._silent(4 * self._pause) if self._heartbeats else self._cluster.absent():
            return self._fault(f"{self._names(silent)} died, or cannot be reached")
        reason = " ".join(str(error).split())[:200]
        return self._fault(f"The workers could not exchange their results ({reason})")

    def leave(self, fault: BaseException | None) -> None:
        """Tells the others how this worker ended. If well, waits until they have all they need."""
        self._ending.acquire()
        self._signals.close()
        if heartbeats := self._heartbeats:
            heartbeats.end = _DONE if fault is None else _described(fault)

            def all_know() -> bool:
                gone = self._silent(20 * self._pause)
                return all(heartbeats.has_ended(n) or n in gone for n in range(self._cluster.size))

            self._wait_for(all_know, self._timeout if fault is None else 6 * self._pause)
            heartbeats.close()

    def _wait_for(self, event: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not event() and time.monotonic() < deadline:
            time.sleep(0.02)

    def _keep(self) -> None:
        while not self._ending.locked():
            fault = self._signals.unheeded() or self._reported() or self._overdue()
            # In this pause the main thread may meet the same fault, and raise it.
            time.sleep(self._pause)
            if fault and self._ending.acquire(blocking=False):
                self._give_up(fault)

    def _reported(self) -> Fault | None:
        for rank, seen in dict(self._heartbeats.seen if self._heartbeats else {}).items():
            if rank != self._cluster.rank and (end := seen["end"]) not in (None, _DONE):
                if end["signal"]:
                    return Interrupted(end["signal"])
                blame = (
                    "" if end["message"].startswith(_ENDS) else f"{self._names([rank])} failed: "
                )
                return UserError(blame + end["message"])
        return None

    def _overdue(self) -> Fault | None:
        limit, heartbeats = f"{self._timeout:g} s ({arg('worker_timeout')})", self._heartbeats
        if heartbeats is None:
            if time.monotonic() - self._began < self._timeout:
                return None
            if absent := self._cluster.absent():
                return self._fault(f"{self._names(absent)} did not arrive within {limit}")
            return self._fault(f"The workers did not meet within {limit}; compare their TF_CONFIG")
        quiet = set(self._silent(12 * self._pause))
        if dead := quiet and quiet.intersection(self._cluster.absent(refusing=True)):
            return self._fault(f"{self._names(sorted(dead))} died")
        if max(heartbeats.idle(), *heartbeats.silences().values()) < self._timeout:
            return None
        if heartbeats.silences()[self._cluster.rank] > self._timeout / 2:
            return self._fault(f"The run folder has stopped answering, for up to {limit}")
        if silent := self._silent(self._timeout / 2):
            return self._fault(
                f"{self._names(silent)} died or froze: the others waited for {limit}"
            )
        exchanges = {rank: seen["exchanges"] for rank, seen in dict(heartbeats.seen).items()}
        if late := [rank for rank in exchanges if exchanges[rank] < max(exchanges.values())]:
            return self._fault(f"{self._names(late)} stalled: the others waited for {limit}")
        return self._fault(f"The network or a step stalled: no worker got on for {limit}")

    def _silent(self, seconds: float) -> list[int]:
        silences = self._heartbeats.silences() if self._heartbeats else {}
        return [
            n for n, silence in silences.items() if silence > seconds and n != self._cluster.rank
        ]

    def _names(self, ranks: Iterable[int]) -> str:
        names = listed([self._cluster.name(rank) for rank in ranks])
        return names[0].upper() + names[1:]

    def _fault(self, cause: str) -> UserError:
        return UserError(
            f"{_ENDS}{cause}.", f"Start the workers again, with {arg('resume', True)}."
        )

    def _give_up(self, fault: Fault) -> NoReturn:
        if heartbeats := self._heartbeats:
            heartbeats.end = _described(fault)
            self._wait_for(lambda: heartbeats.has_ended(self._cluster.rank), 3 * self._pause)
        Watchdog.last_words(fault)
        os._exit(128 + fault.signal_number if isinstance(fault, Interrupted) else 1)


class _Signals:
    """Hears of signals as they arrive, whether or not their handlers can run."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._heard: list[int] = []
        self._before: int | None = None
        if threading.current_thread() is threading.main_thread():
            self._before = signal.set_wakeup_fd(self._writer.fileno())

    def unheeded(self) -> Interrupted | None:
        """While training, a signal means "save first", but for a second Ctrl-C."""
        with contextlib.suppress(OSError):
            self._heard += [
                n for n in self._reader.recv(64) if n in (signal.SIGINT, signal.SIGTERM)
            ]
        if self._heard and (not StopRequest.entered or self._heard.count(signal.SIGINT) > 1):
            return Interrupted(self._heard[-1])
        return None

    def close(self) -> None:
        if self._before is not None:
            signal.set_wakeup_fd(self._before)
        self._reader.close()
        self._writer.close()


def _described(fault: BaseException) -> dict[str, Any]:
    if isinstance(fault, KeyboardInterrupt):
        return {"signal": int(getattr(fault, "signal_number", signal.SIGINT))}
    message = (str(fault) if isinstance(fault, UserError) else repr(fault)).encode(errors="replace")
    return {"signal": 0, "message": message[:_MESSAGE_BYTES].decode(errors="ignore")}
