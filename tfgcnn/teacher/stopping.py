"""How the teacher's process ends when its parent stops it, or dies: by SIGTERM."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator


def end_with_the_parent() -> None:
    """The parent holds standard input open for as long as it lives.

    Call this after importing SciPy. On Windows, that import hangs while a thread reads the pipe.
    """

    def watch() -> None:
        os.read(0, 1)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def postponed() -> Iterator[threading.Event]:
    """Within this, SIGTERM only sets the event. The process then ends on leaving it."""
    asked = threading.Event()
    previous = signal.signal(signal.SIGTERM, lambda number, frame: asked.set())
    try:
        yield asked
    finally:
        signal.signal(signal.SIGTERM, previous)
    if asked.is_set():
        signal.raise_signal(signal.SIGTERM)
