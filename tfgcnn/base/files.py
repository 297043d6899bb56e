"""Writing files and folders whole or not at all, and reading them back."""

import contextlib
import errno
import json
import os
import re
import shutil
import stat
import tempfile
import time
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.permissions import ANYONE, OWNER_ALONE, Access

_PARTIAL = ".partial-"
_CACHE_ENTRY = re.compile(r"[0-9a-f]{32}|sentence-vectors|\.(partial|worker)-.*")
_SECONDS_IN_A_DAY = 86_400


class WriteError(UserError):
    def __init__(self, path: Path | str, reason: object) -> None:
        if isinstance(reason, OSError) and reason.strerror:
            reason = reason.strerror
        super().__init__(
            f"Cannot write {path}: {reason}.", "Choose a place that is writable and has room."
        )


class DamagedFile(UserError):
    def __init__(self, path: Path, damage: object, advice: str = "") -> None:
        rebuild = f"rebuild it with {arg('resume', True)} and this run's {arg('run_dir')}"
        advice = advice or f"Restore it from a copy, or {rebuild}."
        super().__init__(f"Cannot read {path}: {damage}.", advice)
        self.path, self.damage = path, damage


@contextlib.contextmanager
def partial_for(path: Path) -> Iterator[Path]:
    """Yields a free name beside `path`. Whatever is left under that name is removed."""
    partial = path.with_name(f"{_PARTIAL}{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        raise WriteError(path, error) from None
    finally:
        remove(partial)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a free name beside `path`, and renames what is made there to `path` on success."""
    with partial_for(path) as partial:
        yield partial
        partial.replace(path)


def discard(folder: Path) -> None:
    """Removes a folder, if it is there, so that nobody can see only a part of it."""
    if folder.exists():
        with partial_for(folder) as partial:
            folder.rename(partial)


@contextlib.contextmanager
def whole_file(path: Path, access: Access = ANYONE) -> Iterator[IO[bytes]]:
    """Opens a file that takes the place, and the permissions, of `path` once it is on disk.

    It is never more open than `access` allows.
    """
    with staged(path) as partial, partial.open("wb") as file:
        if path.is_file():
            shutil.copymode(path, partial)
        with contextlib.suppress(OSError):  # Some file systems have no permissions.
            access.restrict(partial)
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise DamagedFile(path, error.strerror) from None
    except ValueError as error:
        raise DamagedFile(path, error) from None


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with whole_file(path) as file:
        np.savez(file, **arrays)


def read_arrays(path: Path, what: str = "file") -> dict[str, np.ndarray]:
    """Reads an .npz file, which zip has checksummed."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return {name: archive[name] for name in archive.files}
    except FileNotFoundError as error:
        raise DamagedFile(path, error.strerror) from None
    except (OSError, EOFError, ValueError, RuntimeError, TypeError, zipfile.BadZipFile):
        raise DamagedFile(path, f"the {what} is damaged") from None


def cache_folder() -> Path:
    """Makes the cache, if it can, and closes it to all but its owner, since it holds texts.

    Raises RuntimeError for a user with no home folder, as a container's may be.
    """
    parent = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folder = Path(os.environ.get("TFGCNN_CACHE") or parent / "tfgcnn").expanduser()
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        entries = list(folder.iterdir())
        ours = [entry for entry in entries if _CACHE_ENTRY.fullmatch(entry.name)]
        # TFGCNN_CACHE may name a folder that has other uses, such as /tmp. That stays as it is.
        is_shared = folder.stat().st_mode & stat.S_ISVTX or ours != entries
        if folder.name == "tfgcnn" or not is_shared:
            ours.append(folder.resolve())
        for path in ours:
            with contextlib.suppress(OSError):
                OWNER_ALONE.restrict(path)
    return folder


def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tfgcnn-")


def packed(folder: Path) -> dict[str, bytes]:
    """Every file under `folder`, by its path within it."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@contextlib.contextmanager
def unpacked(contents: Mapping[str, bytes]) -> Iterator[Path]:
    """Yields a temporary folder that has those files."""
    with scratch() as folder:
        for name, content in contents.items():
            path = Path(folder, name.replace("\\", "/"))  # Format 1 kept Windows's own names.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        yield Path(folder)


def looked_up(path: Path) -> Path:
    """For what another machine has just made. A network file system may remember that it was
    missing, until its folder is opened again.
    """
    for parent in (path.parent.parent, path.parent):
        with contextlib.suppress(OSError):
            os.scandir(parent).close()
    return path


def is_partial(path: Path) -> bool:
    return path.name.startswith(_PARTIAL)


def remove_partials(folder: Path) -> None:
    """Clears what a killed writer left under `folder`. The caller must be its only writer."""
    for path in list(folder.rglob(f"{_PARTIAL}*")):
        remove(path)


def remove_abandoned(folder: Path) -> None:
    """The same where others may be writing: clears only what has lain still for a day."""
    for path in list(folder.glob(f"{_PARTIAL}*")):
        with contextlib.suppress(OSError):
            changed = max(entry.stat().st_mtime for entry in (path, *path.rglob("*")))
            if time.time() - changed > _SECONDS_IN_A_DAY:
                remove(path)


def remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def system_reason(message: str) -> str:
    """Picks the operating system's words out of a long error message from TensorFlow."""
    reasons = (os.strerror(number) for number in errno.errorcode)
    return next((reason for reason in reasons if reason in message), message.partition("\n")[0])
