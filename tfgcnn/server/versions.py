"""Where the server finds its versions: in a folder of numbered ones, or in one file."""

from pathlib import Path
from typing import NamedTuple, Protocol


class Version(NamedTuple):
    """`stamp` changes whenever anything at `path` does."""

    number: int
    path: Path
    stamp: tuple[object, ...] = ()


class Source(Protocol):
    def after(self, served: Version | None) -> list[Version]:
        """The versions that could take the place of the one that is served, the newest first."""


class NumberedFolders(NamedTuple):
    parent: Path

    def after(self, served: Version | None) -> list[Version]:
        folders = {int(path.name): path for path in self.parent.glob("*") if path.name.isdecimal()}
        return [
            Version(number, path, stamp_of(path))
            for number, path in sorted(folders.items(), reverse=True)
            if not served or number > served.number
        ]


class OneFolder(NamedTuple):
    """Whoever names one version wants no other."""

    path: Path

    def after(self, served: Version | None) -> list[Version]:
        number = int(self.path.name) if self.path.name.isdecimal() else 1
        return [] if served else [Version(number, self.path)]


class OneFile(NamedTuple):
    """A file has no number, so each that takes its place gets the next."""

    path: Path

    def after(self, served: Version | None) -> list[Version]:
        stamp = stamp_of(self.path)
        if not served:
            return [Version(1, self.path, stamp)]
        is_new = stamp and stamp != served.stamp
        return [Version(served.number + 1, self.path, stamp)] if is_new else []


def stamp_of(path: Path) -> tuple[object, ...]:
    """Empty if the path is gone, or loses a file while it is looked at."""
    try:
        found = [each.stat() for each in (path, *sorted(path.rglob("*")))]
    except OSError:
        return ()
    # The mode is there so that a file which could not be read is tried again after chmod.
    return tuple((one.st_ino, one.st_size, one.st_mtime_ns, one.st_mode) for one in found)
