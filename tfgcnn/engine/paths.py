"""Giving TensorFlow a folder under a name that it cannot mistake."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfgcnn.base import files


@contextlib.contextmanager
def plain_path(folder: Path) -> Iterator[str]:
    """TensorFlow takes some paths for patterns, and all for UTF-8. Those get a link instead."""
    name = folder.absolute().as_posix()
    if not re.search(r"[*?[\\]", name) and os.fsencode(name) == name.encode(errors="replace"):
        yield name
        return
    with tempfile.TemporaryDirectory(prefix="tfgcnn-") as scratch:
        link = Path(scratch, "folder")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            link.symlink_to(name, target_is_directory=True)
        except OSError as error:
            raise files.WriteError(folder, error) from None
        yield str(link)
