"""The entry point: runs one command, and turns its outcome into a message and an exit status."""

import os
import shlex
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

import tfgcnn
from tfgcnn.base import tf_setup
from tfgcnn.base.errors import called_from
from tfgcnn.base.log import keep_notes_on_stderr, printable

from . import commands, streams
from .help import help_text
from .parsing import parse
from .programs import this_program


def start() -> NoReturn:
    """Owns the process, unlike `main`: it sets up the streams and SIGTERM, and exits."""
    _restart_in_utf8_mode()
    streams.set_up()
    signal.signal(signal.SIGTERM, _interrupt)
    tf_setup.own_process()
    keep_notes_on_stderr()
    status = main(sys.argv[1:])
    streams.drop_unwritable()
    sys.exit(status)


@called_from("command line")
def main(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        request = parse(arguments)
        if request.ask == "version":
            streams.show(f"tfgcnn {tfgcnn.__version__}")
        elif request.ask:
            streams.show(help_text(request.command, full=request.ask == "helpfull"))
        else:
            commands.RUNNERS[request.command](**request.typed)
    except tfgcnn.UserError as error:
        streams.tell(f"Error: {printable(str(error))}")
        return 1
    except KeyboardInterrupt as interrupt:
        stop = interrupt if isinstance(interrupt, tfgcnn.Interrupted) else tfgcnn.Interrupted()
        advice = (
            f" To continue: {this_program()} --resume --run_dir={shlex.quote(str(stop.run_dir))}"
        )
        streams.tell(f"Stopped.{printable(advice) if stop.run_dir else ''}")
        return 128 + stop.signal_number
    except BrokenPipeError:
        pass  # The reader of the results has all that it wants, as `head` does.
    return 0


def _restart_in_utf8_mode() -> None:
    """Under an ASCII locale, Python could decode neither the arguments nor the names in a run."""
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise tfgcnn.Interrupted(number)
