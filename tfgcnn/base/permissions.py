"""Keeping what is made from a user's files no more open than those files are."""

import contextlib
import dataclasses
import os
import stat
from collections.abc import Iterable
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Access:
    """Who may read and write all of some files. With no files, that is anyone.

    Attributes:
        sources: the mode and the group id of each.
    """

    sources: frozenset[tuple[int, int]] = frozenset()

    @classmethod
    def of(cls, paths: Iterable[str | Path]) -> "Access":
        """Pipes, devices and missing files do not count."""
        sources = set()
        for path in paths:
            with contextlib.suppress(OSError):
                status = Path(path).stat()
                if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                    sources.add((status.st_mode, status.st_gid))
        return cls(frozenset(sources))

    def restrict(self, path: Path) -> None:
        """Takes from the path's group, and from others, what some source does not give them."""
        status = path.lstat()
        mode = allowed = stat.S_IMODE(status.st_mode)
        for source, group_id in self.sources:
            others = source & stat.S_IRWXO
            group = (source & stat.S_IRWXG) >> 3 if group_id == status.st_gid else others
            allowed &= ~(_withheld(group) << 3 | _withheld(others))
        if allowed != mode and not stat.S_ISLNK(status.st_mode):
            path.chmod(allowed)

    def restrict_all(self, folder: Path) -> None:
        """The same for a folder and all in it, as far as they are this user's to change."""
        inside = (
            Path(parent, name)
            for parent, folders, files in os.walk(folder)
            for name in (*folders, *files)
        )
        for path in (folder, *inside):
            with contextlib.suppress(OSError):
                self.restrict(path)


def _withheld(given: int) -> int:
    """Both are one octal digit of a mode. Whoever may read a file may also enter its folders."""
    if not given & stat.S_IROTH:
        return stat.S_IRWXO
    return 0 if given & stat.S_IWOTH else stat.S_IWOTH


ANYONE = Access()
OWNER_ALONE = Access(frozenset({(stat.S_IRWXU, -1)}))
