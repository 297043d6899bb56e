"""Turning Ctrl-C and SIGTERM into a request to stop after the current step."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class StopRequest:
    """While entered, the first signal only sets `signal_number`. A second acts as it used to."""

    entered = False  # Whether any has the signals now.

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                # None is a handler from outside Python, which could not be put back.
                if signal.getsignal(number) is not None:
                    self._previous[number] = signal.signal(number, self._handle)
            StopRequest.entered = True
        return self

    def __exit__(self, *exception: object) -> None:
        StopRequest.entered = False
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.signal_number = number
        # A scheduler may repeat its SIGTERM, and still means "save first".
        if number == signal.SIGINT:
            signal.signal(number, self._previous[number])
