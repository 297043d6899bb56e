"""The progress callback, by which a cluster tells a busy worker from a stalled one."""

from collections.abc import Callable

_callback: Callable[[], None] | None = None


def on_progress(callback: Callable[[], None] | None) -> None:
    global _callback
    _callback = callback


def report_progress() -> None:
    """Call this after each piece of work in a long loop, such as a row read or a step taken."""
    if callback := _callback:
        callback()
