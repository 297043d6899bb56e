"""Refusing an output that would replace, or become part of, something that must be kept."""

import contextlib
import fnmatch
import glob
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.permissions import Access

STREAM = "-"  # Standard output as an output, and standard input as a path.


class Protected(NamedTuple):
    """A file, a folder or a glob, and the words for what it is, such as "the input"."""

    path: str
    what: str


def refuse_harm(output: str | None, protected: Iterable[Protected]) -> None:
    """Files are compared, and not their names, so no link or redirection hides one."""
    if output is None:
        return
    target = _regular_file(output, sys.stdout)
    if output == STREAM:
        name, fix = "Standard output", "Send it to another file."
        if not target:
            return
    else:
        name, fix = output, f"Give {arg('output')} another name."
    for path, what in protected:
        if target and _is_same(target, path):
            raise UserError(f"{name} is {what} itself.", fix)
        if not (pattern := _pattern(path)):
            continue
        if target and any(_is_same(target, own) for own in _matches(pattern)):
            raise UserError(f"{name} is part of {what}, {path}.", fix)
        if output != STREAM and _would_match(Path(output), Path(pattern)):
            raise UserError(
                f"{name} would become part of {what}, {path}.",
                f"Give {arg('output')} a place outside it.",
            )


def refuse_existing(output: str | None) -> None:
    """For a table that people type labels into."""
    if output and _regular_file(output, sys.stdout):
        raise UserError(
            f"{output} already exists, and may have labels that were typed into it.",
            f"Give {arg('output')} another name, or add {arg('overwrite', True)} to replace it.",
        )


def access_to(paths: Iterable[str]) -> Access:
    """Who may read all of those files, folders and globs."""

    def places(path: str) -> Iterator[str]:
        yield path
        if pattern := _pattern(path):
            yield from _matches(pattern)

    return Access.of(place for path in paths for place in places(path))


def _regular_file(path: str, stream: TextIO) -> os.stat_result | None:
    """Writing makes any missing folder, so `new/../a.csv` is `a.csv` even before that."""
    with contextlib.suppress(OSError, ValueError, AttributeError, RuntimeError):
        status = os.fstat(stream.fileno()) if path == STREAM else Path(path).resolve().stat()
        if stat.S_ISREG(status.st_mode):
            return status
    return None


def _is_same(target: os.stat_result, path: str) -> bool:
    status = _regular_file(path, sys.stdin)
    return status is not None and os.path.samestat(target, status)


def _pattern(path: str) -> str | None:
    """The glob for a folder's files, or the path if it is a glob. A file has none."""
    if os.path.isdir(path):  # noqa: PTH112  Unlike Path's, these do not raise.
        return f"{glob.escape(path)}/**"
    return None if glob.escape(path) == path or os.path.exists(path) else path  # noqa: PTH110


def _matches(pattern: str) -> Iterator[str]:
    return glob.iglob(pattern, recursive=True)  # noqa: PTH207  Path.glob takes no absolute one.


def _would_match(output: Path, pattern: Path) -> bool:
    """Whether the glob will find the output, once that and its folders are made."""
    target = Path(os.path.realpath(output))
    folder = next(path for path in (target, *target.parents) if os.path.isdir(path))  # noqa: PTH112
    new, parts = target.relative_to(folder).parts, pattern.parts
    for cut in range(len(parts)):
        if _fits(new, parts[cut:]):
            # A ** may stand both for folders that are there and for new ones.
            start = Path(*parts[: cut + 1 if parts[cut] == "**" else cut])
            found = (os.path.realpath(own) for own in (str(start), *_matches(f"{start}/")))
            if str(folder) in found:
                return True
    return False


def _fits(names: Sequence[str], parts: Sequence[str]) -> bool:
    """Matches a path's parts against a glob's."""
    if not parts:
        return not names
    if parts[0] == "**":
        return any(_fits(names[skipped:], parts[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatch.fnmatch(names[0], parts[0]) and _fits(names[1:], parts[1:])
