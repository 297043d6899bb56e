"""What a file's name says about it."""

import re
from pathlib import PurePath

JOB_STATE = ".tfgcnn"  # The folder that a corpus job keeps among its outputs.
# What systems, archivers and publishers put beside the data.
_NOT_DATA = re.compile(
    r"\..*|~\$.*|__MACOSX|_SUCCESS|_(committed|started)_\d+|_(common_)?metadata|Thumbs\.db|desktop\.ini"
    r"|((?i:readme)|LICEN[CS]E)(\.md|\.txt)?"
    r"|dataset_(info|infos|dict)\.json|cache-[0-9a-f]{16}\w*\.arrow"
)
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?|zip)$", re.IGNORECASE)


def is_data(inside: PurePath) -> bool:
    """Takes a path within a folder or an archive."""
    return not any(map(_NOT_DATA.fullmatch, inside.parts))


def without_compression_suffix(name: str) -> str:
    return _COMPRESSED.sub("", name)
