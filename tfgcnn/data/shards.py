"""From a path, a folder or a glob to the files that it stands for."""

import glob
import os
import re
from pathlib import Path

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, listed, logger

# What systems, archivers and publishers put beside the data.
_NOT_DATA = re.compile(
    r"\..*|~\$.*|__MACOSX|_SUCCESS|_(committed|started)_\d+|_(common_)?metadata|Thumbs\.db|desktop\.ini"
    r"|((?i:readme)|LICEN[CS]E)(\.md|\.txt)?"
)
_TRAINING, _HELD_OUT = (
    {"train", "training"},
    {"test", "testing", "valid", "validation", "val", "dev"},
)


def shard_names(path: str) -> list[str]:
    """In the order of their paths. A path that exists is never taken for a pattern."""
    if _exists(path) and Path(path).is_dir():
        # Unlike rglob, this follows links to folders.
        found = _matches(f"{glob.escape(path)}/**", include_hidden=True)
        inside = {name: Path(name).relative_to(path) for name in found}
        left_out = {name for name in found if any(map(_NOT_DATA.fullmatch, inside[name].parts))}
        if left_out:
            shown = listed(sorted(str(inside[name]) for name in left_out), 3)
            logger.info(f"{path}: left out {counted(len(left_out), 'file')} ({shown}): not data.")
        names = [name for name in found if name not in left_out]
    elif glob.escape(path) == path or _exists(path):
        return [path]
    else:
        names = _matches(path)
    if not names:
        raise UserError(f"{path} holds or matches no file. Check the path.")
    return names


def check_one_split(path: str, names: list[str]) -> None:
    """Refuses a folder that has both training and held-out data. A glob may mean to take both."""
    root = os.path.commonpath(names)
    entries = sorted({Path(name).relative_to(root).parts[0] for name in names if name != root})
    words = {word.lower() for entry in entries for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", entry)}
    if words & _TRAINING and words & _HELD_OUT:
        problem = f"{path} holds training and held-out data together ({listed(entries, 5)})."
        if Path(path).is_dir():
            raise UserError(f"{problem} Give each its own flag, or a glob to read them as one.")
        logger.warning(f"{problem} They are read as one.")


def is_there(path: str) -> bool:
    return _exists(path) or bool(_matches(path))


def suffix_of(path: str) -> str:
    """In lower case, and under any .gz."""
    return Path(path.lower().removesuffix(".gz")).suffix


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False


def _matches(pattern: str, include_hidden: bool = False) -> list[str]:
    # Path.glob takes no absolute pattern.
    names = glob.glob(pattern, recursive=True, include_hidden=include_hidden)  # noqa: PTH207
    return sorted(name for name in names if not Path(name).is_dir())
