"""Notes for the user, through the `tfgcnn` logger."""

import contextlib
import logging
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from tqdm import TqdmWarning, tqdm

from tfgcnn.base.liveness import report_progress

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

SECONDS_BETWEEN_LINES = 15
Item = TypeVar("Item")


class _Stderr(logging.Handler):
    """Shows the notes, unless one of the application's own handlers writes to the console."""

    def emit(self, record: logging.LogRecord) -> None:
        report_progress()
        streams = (getattr(handler, "stream", None) for handler in logging.root.handlers)
        if logger.propagate and any(stream in (sys.stderr, sys.stdout) for stream in streams):
            return
        # Training must outlive the reader of its notes, such as a `tee` that Ctrl-C has killed.
        with contextlib.suppress(OSError):
            # tqdm lifts a progress bar out of the way, if one is showing.
            tqdm.write(record.getMessage(), file=sys.stderr)


def _made_printable(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), None
    return True


logger = logging.getLogger("tfgcnn")
logger.addFilter(_made_printable)
logger.addHandler(_Stderr())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)
# In a notebook with no ipywidgets, the libraries that download models and data warn on import.
warnings.filterwarnings("ignore", "IProgress not found", TqdmWarning)


def keep_notes_on_stderr() -> None:
    """For a process of our own, in which a library may still give the root logger a handler."""
    logger.propagate = False


def shows_bars() -> bool:
    return sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)


def progress(
    items: Iterable[Item],
    doing: str,
    unit: str,
    total: int | None = None,
    size: Callable[[Item], int] = lambda item: 1,
) -> Iterator[Item]:
    """Shows a pass over data once it proves long: a bar on a terminal, or else a line at times."""
    done, started, on_terminal = 0, time.monotonic(), shows_bars()
    told = started
    options: dict[str, Any] = {"unit": f" {unit}s", "unit_scale": True, "leave": False, "delay": 1}
    with tqdm(None, doing, total, file=sys.stderr, disable=not on_terminal, **options) as bar:
        for item in items:
            yield item
            report_progress()
            done += (more := size(item))
            if on_terminal:
                bar.update(more)
            elif time.monotonic() - told > SECONDS_BETWEEN_LINES:
                told = time.monotonic()
                left = ""
                if total and done:
                    seconds = (told - started) * (total - done) / done
                    left = f" of {total:,}, about {tqdm.format_interval(seconds)} left"
                logger.info(f"{doing}: {counted(done, unit)}{left}.")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey rather than show."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def counted(number: int, noun: str) -> str:
    """Gives "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[object], limit: int = 10) -> str:
    """Joins the first few items, each cut to a readable length, and counts the rest."""
    texts = (str(item) for item in items[:limit])
    shown = ", ".join(text if len(text) <= 60 else text[:57] + "..." for text in texts)
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def cut_note(source: str, cut: int, texts: int, max_length: int) -> str:
    return (
        f"{source}: cut {cut:,} of {counted(texts, 'text')} "
        f"to the first {counted(max_length, 'token')} (--max_length)."
    )


def limit_note(stopped: int, outputs: int, limit: int) -> str:
    return (
        f"Stopped {stopped:,} of {counted(outputs, 'output')} "
        f"at the limit of {counted(limit, 'token')} (--max_new_tokens)."
    )
