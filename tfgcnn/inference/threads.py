"""How many threads may share one large batch."""

import os
from typing import Protocol, runtime_checkable

from ..base.errors import UserError

_USUAL_THREADS = 4  # Each holds a call's memory, and a container may see more cores than it has.


@runtime_checkable
class Threaded(Protocol):
    """A `Backend` that can be told its number of threads. None stands for the usual number."""

    threads: int | None

    def use_threads(self, threads: int | None) -> None: ...


def check_threads(threads: int | None) -> None:
    if threads is not None and (type(threads) is not int or threads < 1):
        raise UserError(f"threads is {threads!r:.60}.", "Give a whole number from 1, or None.")


def usual_threads() -> int:
    """One for each core, up to four."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _USUAL_THREADS)
