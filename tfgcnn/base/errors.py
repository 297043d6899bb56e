"""The exceptions that callers are meant to catch, and how their messages name a flag."""

import contextlib
import contextvars
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Caller = Literal["command line", "python"]
_caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)


class UserError(Exception):
    """A problem that the user can fix.

    Attributes:
        problem: a sentence that names the place and what is wrong there.
        advice: what to do about it.
    """

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}" if advice else problem)
        self.problem, self.advice = problem, advice

    @property
    def reason(self) -> str:
        """The problem, to go inside another sentence."""
        return self.problem.removesuffix(".")


@contextlib.contextmanager
def called_from(caller: Caller) -> Iterator[None]:
    """Says whom `arg` writes for, unless an outer call has. It is also a decorator."""
    token = _caller.set(_caller.get() or caller)
    try:
        yield
    finally:
        _caller.reset(token)


def current_caller() -> Caller:
    return _caller.get() or "command line"


def arg(name: str, value: bool | None = None) -> str:
    """A flag as the caller types it: `--norefit` on the command line is `refit=False` in Python."""
    if current_caller() == "python":
        return name if value is None else f"{name}={value}"
    return f"--no{name}" if value is False else f"--{name}"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the work.

    Like the KeyboardInterrupt that it replaces, it passes through `except Exception`.

    Attributes:
        signal_number: the signal that arrived.
        run_dir: the run to resume, if there is one.
    """

    def __init__(self, signal_number: int = signal.SIGINT, run_dir: Path | None = None) -> None:
        advice = f" Continue with resume=True, run_dir={str(run_dir)!r}." if run_dir else ""
        super().__init__(f"Stopped by {signal.Signals(signal_number).name}.{advice}")
        self.signal_number = signal_number
        self.run_dir = run_dir
