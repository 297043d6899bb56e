"""Standard output and error: a result that cannot be written is a failure, and a note is not."""

import contextlib
import io
import json
import os
import sys
from typing import Any

from tfgcnn.base import files
from tfgcnn.base.log import printable


def show(text: str, end: str = "\n") -> None:
    """Writes a result. Raises BrokenPipeError if its reader has left."""
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise files.WriteError("standard output", error) from None


def show_json(value: Any) -> None:
    show(json.dumps(value, indent=2, allow_nan=False))


def show_running(text: str) -> None:
    """Writes part of a text: exactly to a file or pipe, and so that a terminal only shows it."""
    if sys.stdout.isatty():
        text = "".join(mark if mark in "\t\n" else printable(mark) for mark in text)
    show(text, end="")


def tell(text: str) -> None:
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr)


def set_up() -> None:
    """Makes both streams UTF-8 whatever the locale, and stands in for any that is closed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def drop_unwritable() -> None:
    """Keeps Python from trying again at exit, with a traceback and another status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
