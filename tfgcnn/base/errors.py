"""The exceptions that callers are meant to catch."""

import signal
from pathlib import Path


class UserError(Exception):
    """A problem that the user can fix. The message names the place and the fix."""

    def __init__(self, *message: object) -> None:
        super().__init__(*message)
        self.for_command_line = str(self)  # Python's callers get arguments in place of its flags.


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
