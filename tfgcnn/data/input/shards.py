"""From a path, a folder or a glob to the files that it stands for."""

import contextlib
import functools
import glob
import os
import re
import zipfile
from pathlib import Path

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, listed, logger
from tfgcnn.data.input.compression import only_member
from tfgcnn.data.input.file_names import JOB_STATE, is_data, without_compression_suffix

_BACKUP = re.compile(
    r".*(~|\.(bak|backup|orig|swp|tmp|crdownload)|\.\w+\.(old|part|save))|#.*#", re.I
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
        found = [name for name in found if JOB_STATE not in Path(name).relative_to(path).parts]
        left_out = {name for name in found if not _is_shard(Path(name), path)}
        names = leave_out(path, found, left_out, "not data")
    elif glob.escape(path) == path or _exists(path):
        return [path]
    else:
        names = _matches(path)
    if not names:
        raise UserError(f"{path} holds or matches no file.", "Check the path.")
    backups = {name for name in names if _BACKUP.fullmatch(Path(name).name)}
    if len(backups) < len(names):
        names = leave_out(path, names, backups, "backups")
    of_runs = _inside_runs(names)
    return leave_out(path, names, of_runs, "a run's own") if len(of_runs) < len(names) else names


def leave_out(path: str, names: list[str], left_out: set[str], reason: str) -> list[str]:
    """The other names, with a note."""
    if left_out:
        shown = listed(sorted(name.removeprefix(path).lstrip(os.sep) for name in left_out), 3)
        logger.info(f"{path}: left out {counted(len(left_out), 'file')} ({shown}): {reason}.")
    return [name for name in names if name not in left_out]


def check_one_split(path: str, names: list[str]) -> None:
    """Refuses a folder that has both training and held-out data. A glob may mean to take both."""
    root = os.path.commonpath(names)
    entries = sorted({part for name in names for part in Path(name).relative_to(root).parts[:1]})
    words = {word for entry in entries for word in words_of(entry)}
    if words & _TRAINING and words & _HELD_OUT:
        problem = f"{path} holds training and held-out data together ({listed(entries, 5)})."
        if Path(path).is_dir():
            raise UserError(f"{problem} Give each its own flag, or a glob to read them as one.")
        logger.warning(f"{problem} They are read as one.")


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)}


def is_there(path: str) -> bool:
    return _exists(path) or bool(_matches(path))


def suffix_of(path: str) -> str:
    """In lower case, and under any suffix of compression. A zip file has that of its content."""
    if path.lower().endswith(".zip") and Path(path).is_file():
        # Reading the file explains any fault.
        with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
            member = only_member(archive, path)
            if member and Path(member.filename).suffix:
                path = member.filename
    return Path(without_compression_suffix(path.lower())).suffix


def _is_shard(file: Path, folder: str) -> bool:
    is_hugging_faces = file.name == "state.json" and file.with_name("dataset_info.json").exists()
    return is_data(file.relative_to(folder)) and not is_hugging_faces


def _inside_runs(names: list[str]) -> set[str]:
    """A run may lie among its data, and its out_of_fold.csv repeats every row."""

    @functools.cache
    def is_inside(folder: Path) -> bool:
        if _exists(f"{folder}/run.json") and _exists(f"{folder}/vocabulary.json"):
            return True
        return folder != folder.parent and is_inside(folder.parent)

    return {name for name in names if is_inside(Path(name).parent)}


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False


def _matches(pattern: str, include_hidden: bool = False) -> list[str]:
    # Path.glob takes no absolute pattern.
    names = glob.glob(pattern, recursive=True, include_hidden=include_hidden)  # noqa: PTH207
    return sorted(name for name in names if not Path(name).is_dir())
