"""Making a fork wait until no other thread is inside onnxruntime.

A call holds native locks, such as its memory arena's. A child would inherit them locked, without
the thread that was going to unlock them, and hang in its own first call.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

# The locks are reentrant, because a signal handler may fork on a thread that holds them.
_entrance = threading.RLock()
_calls: "set[threading.RLock]" = set()


@contextlib.contextmanager
def forks_delayed() -> Iterator[None]:
    """Any number of threads may be inside at once."""
    with (call := threading.RLock()):
        try:
            with _entrance:
                _calls.add(call)
            yield
        finally:
            _calls.discard(call)


def _wait_for_calls() -> None:
    _entrance.acquire()
    for call in _calls.copy():
        with call:
            pass


def _reopen_in_parent() -> None:
    _entrance.release()


def _reopen_in_child() -> None:
    global _entrance
    _entrance = threading.RLock()  # The old one's waiting threads do not exist here.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_calls, after_in_parent=_reopen_in_parent, after_in_child=_reopen_in_child
    )
