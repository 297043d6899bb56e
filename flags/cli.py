"""The entry point: runs one command, and turns its outcome into a message and an exit status."""

import io
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import NoReturn

import tfgcnn
from tfgcnn import runtime
from tfgcnn.notes import printable

from . import commands
from .help import help_text
from .parsing import parse


def start() -> NoReturn:
    """Owns the process, unlike `main`: it sets up the streams and SIGTERM, and exits."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, _interrupt)
    runtime.own_process()
    script = sys.argv[0]
    status = main(sys.argv[1:], f"{_python()} {script}" if script.endswith(".py") else "tfgcnn")
    try:
        sys.stdout.flush()
    except OSError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def main(arguments: Sequence[str], program: str = "tfgcnn") -> int:
    """Runs a command line, and returns its exit status. `program` is shown in advice."""
    try:
        request = parse(arguments)
        if request.ask == "version":
            print(f"tfgcnn {tfgcnn.__version__}")
        elif request.ask:
            print(help_text(program, request.command, full=request.ask == "helpfull"))
        else:
            commands.RUNNERS[request.command](program, **request.typed)
    except tfgcnn.UserError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        stop = interrupt if isinstance(interrupt, tfgcnn.Interrupted) else tfgcnn.Interrupted()
        advice = ""
        if stop.run_dir:
            advice = f" To go on: {program} --resume --run_dir={shlex.quote(str(stop.run_dir))}"
        print(f"Stopped.{printable(advice)}", file=sys.stderr)
        return 128 + stop.signal_number
    except BrokenPipeError:
        pass  # The reader has all that it wants, as `head` does.
    return 0


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise tfgcnn.Interrupted(number)


def _python() -> str:
    """How to name this interpreter in a command that the user can paste."""
    python = Path(sys.executable)
    if str(python.parent) in os.environ.get("PATH", "").split(os.pathsep):
        return python.name
    return shlex.quote(
        str(python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python)
    )
