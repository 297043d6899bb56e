"""Doing tasks on several cores, and getting their results in order."""

import collections
import contextlib
import contextvars
import math
import multiprocessing
import queue
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, TypeVar

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg

Task = TypeVar("Task")
Result = TypeVar("Result")


def all_cores() -> int:
    """A container may see many more than its quota lets it use."""
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(math.ceil(quota / period), tf_setup.cores())
    return tf_setup.cores()


def can_fork() -> bool:
    """TensorFlow does not survive a fork, and nor may a program that is not ours."""
    return sys.platform == "linux" and tf_setup.owns_process() and "tensorflow" not in sys.modules


class Workers(Generic[Task, Result]):
    """Only a few tasks are in hand at once. With no threads, each is done as it is added."""

    def __init__(self, work: Callable[[Task], Result], threads: int = 0) -> None:
        self._work, self._most_in_hand = work, 2 * threads
        self._threads = ThreadPoolExecutor(threads) if threads else None
        self._in_hand: collections.deque[tuple[Task, Future[Result]]] = collections.deque()

    def add(self, task: Task) -> list[tuple[Task, Result]]:
        """Returns the tasks whose turn it is, with their results."""
        if not self._threads:
            return [(task, self._work(task))]
        future = self._threads.submit(contextvars.copy_context().run, self._work, task)
        self._in_hand.append((task, future))
        return [self._oldest()] if len(self._in_hand) > self._most_in_hand else []

    def rest(self) -> Iterator[tuple[Task, Result]]:
        while self._in_hand:
            yield self._oldest()

    def map(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Result]]:
        for task in tasks:
            yield from self.add(task)
        yield from self.rest()

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)

    def _oldest(self) -> tuple[Task, Result]:
        task, future = self._in_hand.popleft()
        return task, future.result()


@contextlib.contextmanager
def forked(work: Callable[[Task], Result], count: int) -> Iterator[Workers[Task, Result]]:
    """Processes, which share this one's model. Tasks and results are pickled.

    Each has a pipe of its own, so either end sees at once if the other is killed. The workers of
    a ProcessPoolExecutor would outlive a parent that is.
    """
    context, idle = multiprocessing.get_context("fork"), queue.SimpleQueue[Any]()
    connections, processes = [], []

    def ask(task: Task) -> Result:
        connection = idle.get()
        try:
            connection.send(task)
            return connection.recv()
        except (EOFError, OSError):
            raise UserError(
                "A worker process has died.", f"If memory ran out, give fewer {arg('workers')}."
            ) from None
        finally:
            idle.put(connection)

    workers = Workers(ask, count)
    try:
        for _ in range(count):
            ours, theirs = context.Pipe()
            connections.append(ours)
            process = context.Process(target=_serve, args=(work, theirs, connections))
            process.start()
            processes.append(process)
            theirs.close()
            idle.put(ours)
        yield workers
    finally:
        for process in processes:
            process.kill()
            process.join()
        workers.close()
        for connection in connections:
            connection.close()


def _serve(work: Callable[[Any], Any], connection: Any, inherited: list[Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # The parent gets these too, and ends its workers.
    for other in inherited:
        other.close()
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send(work(connection.recv()))
